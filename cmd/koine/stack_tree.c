#include "stack_tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/rank_list.h"
#include "common/pool.h"
#include "common/words.h"
#include "debug/site.h"

enum { MOST_INLINED = 32, DEEPEST_INDENT = 40 };

struct run {
    int first, last;
};

/* A frame, as reached through those above it. Threads at one line of a function share it. */
struct node {
    const struct kn_source *source;
    struct run *runs;
    size_t run_count;
    long threads;
    struct node *callees;
    size_t callee_count;
};

/* With the calls that are inlined there, innermost first. */
struct site {
    struct kn_source *frames;
    int count;
};

static const struct site *resolve(struct kn_map *known, const char *text)
{
    const uint64_t key = (uintptr_t)kn_site_intern(text);
    struct site *site = kn_map_get(known, key);
    if (!site) {
        struct kn_source frames[MOST_INLINED];
        site = kn_pool_alloc(1, sizeof *site);
        site->count = kn_site_frames(text, frames, MOST_INLINED);
        site->frames = memcpy(kn_pool_alloc(site->count, sizeof *frames), frames,
                              site->count * sizeof *frames);
        kn_map_put(known, key, site);
    }
    return site;
}

static int compare_sources(const struct kn_source *a, const struct kn_source *b)
{
    return strcmp(a->function, b->function) ?: strcmp(a->file, b->file) ?: a->line - b->line;
}

static struct node *callee_of(struct node *caller, const struct kn_source *source)
{
    for (size_t i = 0; i < caller->callee_count; i++)
        if (compare_sources(caller->callees[i].source, source) == 0)
            return &caller->callees[i];
    struct node *callee = &KN_APPEND(caller->callees, caller->callee_count);
    callee->source = source;
    return callee;
}

static bool is_same_stack(const struct kn_line *a, const struct kn_line *b)
{
    return a->state.doing == b->state.doing && a->state.site == b->state.site &&
           a->state.is_main_thread == b->state.is_main_thread;
}

static void add_ranks(struct node *node, const struct kn_line *line, const struct kn_line *end)
{
    for (; line < end; line++) {
        KN_APPEND(node->runs, node->run_count) = (struct run){line->first, line->last};
        node->threads += (line->last - line->first + 1L) * line->state.threads;
    }
}

static int compare_runs(const void *left, const void *right)
{
    return ((const struct run *)left)->first - ((const struct run *)right)->first;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = left, *b = right;
    return compare_runs(a->runs, b->runs) ?: compare_sources(a->source, b->source);
}

/* Joins each node's runs, and orders its callees by their first rank. */
static void tidy(struct node *node)
{
    size_t kept = 0;
    if (node->run_count)
        qsort(node->runs, node->run_count, sizeof *node->runs, compare_runs);
    for (const struct run *run = node->runs; run < node->runs + node->run_count; run++) {
        if (kept && run->first <= node->runs[kept - 1].last + 1)
            node->runs[kept - 1].last = KN_MAX(node->runs[kept - 1].last, run->last);
        else
            node->runs[kept++] = *run;
    }
    node->run_count = kept;
    for (size_t i = 0; i < node->callee_count; i++)
        tidy(&node->callees[i]);
    if (node->callee_count)
        qsort(node->callees, node->callee_count, sizeof *node->callees, compare_nodes);
}

static struct node make_tree(const struct kn_lines *lines, bool of_main_threads)
{
    struct node root = {0};
    struct kn_map known = {0};
    const struct kn_line *end = lines->items + lines->count;
    for (const struct kn_line *line = lines->items, *next = line; line < end; line = next) {
        while (next < end && is_same_stack(line, next))
            next++;
        if (line->state.doing != KN_RANK_STACK || line->state.is_main_thread != of_main_threads)
            continue;
        const struct kn_words sites = kn_words_split(kn_lines_text(lines, line->state.site), "\n");
        struct node *node = &root;
        for (size_t i = 0; i < sites.count; i++) {
            const struct site *site = resolve(&known, sites.items[i]);
            for (int frame = site->count; frame--;) {
                node = callee_of(node, &site->frames[frame]);
                add_ranks(node, line, next);
            }
        }
    }
    kn_map_clear(&known);
    tidy(&root);
    return root;
}

static void print_ranks(const struct node *node)
{
    struct kn_rank_list ranks = {0};
    for (size_t i = 0; i < node->run_count; i++)
        kn_rank_list_add(&ranks, node->runs[i].first, node->runs[i].last);
    fputs(kn_rank_list_text(&ranks), stdout);
    if (node->threads > ranks.count)
        printf(", %ld threads", node->threads);
    puts(":");
}

/* Frames that the same threads have stand one below the other, under their ranks. */
static void print_callees(const struct node *caller, int indent)
{
    for (const struct node *node = caller->callees; node < caller->callees + caller->callee_count;
         node++) {
        int own = indent;
        if (node->threads != caller->threads) {
            printf("%*s", indent, "");
            print_ranks(node);
            own = KN_MIN(indent + 2, DEEPEST_INDENT);
        }
        printf("%*s", own, "");
        kn_source_print(stdout, node->source);
        putchar('\n');
        print_callees(node, own);
    }
}

void kn_stack_tree_print(const struct kn_lines *lines)
{
    const struct node mains = make_tree(lines, true), others = make_tree(lines, false);
    puts("Main threads, outermost call first:");
    print_callees(&mains, 2);
    if (others.callee_count)
        puts("Other threads:");
    print_callees(&others, 2);
}

/* A list, since JSON's readers limit the depth of nesting. */
static void print_callees_json(const struct node *caller, int depth)
{
    for (const struct node *node = caller->callees; node < caller->callees + caller->callee_count;
         node++) {
        printf("%s\n  {\"depth\": %d", depth || node > caller->callees ? "," : "", depth);
        kn_json_print_member(stdout, ", ", "function", node->source->function);
        if (node->source->line) {
            kn_json_print_member(stdout, ", ", "file", node->source->file);
            printf(", \"line\": %d", node->source->line);
        }
        printf(", \"threads\": %ld, \"ranks\": [", node->threads);
        for (size_t i = 0; i < node->run_count; i++)
            printf("%s[%d, %d]", i ? ", " : "", node->runs[i].first, node->runs[i].last);
        fputs("]}", stdout);
        print_callees_json(node, depth + 1);
    }
}

void kn_stack_tree_print_json(const struct kn_lines *lines)
{
    const struct node mains = make_tree(lines, true), others = make_tree(lines, false);
    fputs(",\n \"main_threads\": [", stdout);
    print_callees_json(&mains, 0);
    fputs("],\n \"other_threads\": [", stdout);
    print_callees_json(&others, 0);
    putchar(']');
}
