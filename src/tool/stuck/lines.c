#include "tool/stuck/lines.h"

#include <string.h>

#include "base/memory.h"
#include "debug/site.h"
#include "wireup/proof.h"

void kn_lines_add(struct kn_lines *lines, const void *items, size_t count)
{
    lines->items = kn_reallocate(lines->items, lines->count + count, sizeof *lines->items);
    memcpy(lines->items + lines->count, items, count * sizeof *lines->items);
    lines->count += count;
}

void kn_lines_free(struct kn_lines *lines)
{
    for (size_t i = 0; i < lines->texts.capacity; i++)
        free(lines->texts.entries[i].value);
    kn_map_clear(&lines->texts);
    free(lines->items);
}

uint64_t kn_lines_keep_text(struct kn_lines *lines, const char *text)
{
    const uint64_t key = text ? kn_hash_text(0, text) | 1 : 0;
    if (text && !kn_map_get(&lines->texts, key))
        kn_map_put(&lines->texts, key, kn_copy_string(text));
    return key;
}

const char *kn_lines_text(const struct kn_lines *lines, uint64_t key)
{
    return kn_map_get(&lines->texts, key);
}

static void append(char *to, size_t *size, const void *bytes, size_t count)
{
    if (to && count)
        memcpy(to + *size, bytes, count);
    *size += count;
}

/* The count, the lines, and then each text with its terminator. */
size_t kn_lines_pack(const struct kn_lines *lines, char *to)
{
    size_t size = 0;
    append(to, &size, &lines->count, sizeof lines->count);
    append(to, &size, lines->items, lines->count * sizeof *lines->items);
    for (size_t i = 0; i < lines->texts.capacity; i++) {
        const char *text = lines->texts.entries[i].value;
        append(to, &size, text, text ? strlen(text) + 1 : 0);
    }
    return size;
}

bool kn_lines_unpack(struct kn_lines *lines, const char *bytes, size_t size)
{
    size_t count;
    if (size < sizeof count)
        return false;
    memcpy(&count, bytes, sizeof count);
    if (count > (size - sizeof count) / sizeof *lines->items)
        return false;
    if (count)
        kn_lines_add(lines, bytes + sizeof count, count);
    const char *text = bytes + sizeof count + count * sizeof *lines->items, *end = bytes + size;
    for (const char *last; (last = memchr(text, '\0', end - text)); text = last + 1)
        kn_lines_keep_text(lines, text);
    return text == end;
}

static int compare(const void *left, const void *right)
{
    const struct kn_line *a = left, *b = right;
    int order = memcmp(&a->state, &b->state, sizeof a->state);
    return order ? order : (a->first > b->first) - (a->first < b->first);
}

static bool steps_by(const struct kn_line *line, int step)
{
    return line->first == line->last || line->peer_step == step;
}

static bool extend(struct kn_line *run, const struct kn_line *next)
{
    if (memcmp(&run->state, &next->state, sizeof run->state) != 0 || next->first != run->last + 1)
        return false;
    int step = next->peer != run->peer;
    if (next->peer != run->peer + step * (next->first - run->first) || !steps_by(run, step) ||
        !steps_by(next, step))
        return false;
    run->last = next->last;
    run->peer_step = step;
    run->seconds = KN_MIN(run->seconds, next->seconds);
    return true;
}

void kn_lines_merge(struct kn_lines *lines)
{
    if (!lines->count)
        return;
    qsort(lines->items, lines->count, sizeof *lines->items, compare);
    size_t kept = 0;
    for (size_t i = 0; i < lines->count; i++)
        if (!kept || !extend(&lines->items[kept - 1], &lines->items[i]))
            lines->items[kept++] = lines->items[i];
    lines->count = kept;
}

/* A script's site needs no resolving, so each site takes that form. Calls on one line, or with no
 * line in one function, then have equal sites. */
static uint64_t resolve(struct kn_lines *lines, struct kn_map *resolved, uint64_t key)
{
    const char *site = kn_lines_text(lines, key), *known = kn_map_get(resolved, key);
    if (site && !known) {
        struct kn_source source;
        kn_site_resolve(site, &source);
        const bool has_name = source.line || !strstr(source.function, "+0x");
        known = has_name ? kn_site_of_script(source.file, source.line, source.function) : site;
        kn_map_put(resolved, key, (void *)known);
    }
    return kn_lines_keep_text(lines, known);
}

void kn_lines_resolve(struct kn_lines *lines)
{
    struct kn_map resolved = {0};
    for (size_t i = 0; i < lines->count; i++) {
        struct kn_rank_state *state = &lines->items[i].state;
        if (state->doing == KN_RANK_STACK)
            continue;
        state->site = resolve(lines, &resolved, state->site);
        state->other_site = resolve(lines, &resolved, state->other_site);
    }
    kn_map_clear(&resolved);
    kn_lines_merge(lines);
}
