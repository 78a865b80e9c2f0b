/* The report as text and as JSON. Runs of ranks that differ in nothing else are printed together.
 */
#include <mpi.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/rank_list.h"
#include "debug/site.h"
#include "tool/stuck/lines.h"

struct group {
    const struct kn_lines *all;
    const struct kn_line *runs;
    size_t count;
    /* Whether each rank's peer is at the same distance from it, rather than the same rank. */
    bool relative;
};

static bool has_peer(const struct kn_line *run, const struct kn_line *model, bool relative)
{
    return (run->first == run->last || run->peer_step == relative) &&
           run->peer - relative * run->first == model->peer - relative * model->first;
}

static struct group group_at(const struct kn_lines *all, const struct kn_line *first)
{
    const struct kn_line *end = all->items + all->count;
    struct group best = {all, first, 1, first->first != first->last && first->peer_step};
    for (int relative = 0; relative < 2; relative++) {
        const struct kn_line *run = first;
        while (run < end && memcmp(&run->state, &first->state, sizeof run->state) == 0 &&
               has_peer(run, first, relative))
            run++;
        if ((size_t)(run - first) > best.count)
            best = (struct group){all, first, run - first, relative};
    }
    return best;
}

/* What is unusual comes first, so that it is never left out. */
static int compare(const void *left, const void *right)
{
    static const int order[] = {
        [KN_RANK_FAILED] = 0,           [KN_RANK_SILENT] = 1,      [KN_RANK_UNASKED] = 2,
        [KN_RANK_CONCURRENT_CALLS] = 3, [KN_RANK_OUTSIDE_MPI] = 4, [KN_RANK_IN_CALL] = 5,
        [KN_RANK_FLOW_CONTROL] = 6,     [KN_RANK_WAITS] = 7,       [KN_RANK_NEAR_MISS] = 7};
    const struct kn_line *a = ((const struct group *)left)->runs;
    const struct kn_line *b = ((const struct group *)right)->runs;
    int difference = order[a->state.doing] - order[b->state.doing];
    difference = difference ? difference : a->first - b->first;
    return difference ? difference : (int)a->state.doing - (int)b->state.doing;
}

static size_t make_groups(const struct kn_lines *lines, struct group **groups)
{
    *groups = kn_allocate(lines->count, sizeof **groups);
    size_t count = 0;
    /* Merging has put the stacks last. */
    for (size_t i = 0; i < lines->count && lines->items[i].state.doing != KN_RANK_STACK;
         i += (*groups)[count++].count)
        (*groups)[count] = group_at(lines, &lines->items[i]);
    qsort(*groups, count, sizeof **groups, compare);
    return count;
}

static bool is_one_rank(const struct group *group)
{
    for (size_t i = 0; i < group->count; i++)
        if (group->runs[i].last != group->runs->first)
            return false;
    return true;
}

static float shortest_wait(const struct group *group)
{
    float seconds = group->runs->seconds;
    for (size_t i = 1; i < group->count; i++)
        seconds = KN_MIN(seconds, group->runs[i].seconds);
    return seconds;
}

static void print_ranks(FILE *out, const struct group *group)
{
    struct kn_rank_list ranks = {0};
    for (size_t i = 0; i < group->count; i++)
        kn_rank_list_add(&ranks, group->runs[i].first, group->runs[i].last);
    fputs(kn_rank_list_text(&ranks), out);
}

static void print_envelope(FILE *out, const struct group *group)
{
    const struct kn_line *line = group->runs;
    fputs(line->state.transfer == KN_SENDING ? "to " : "from ", out);
    if (group->relative)
        fprintf(out, "the rank %d %s each", abs(line->peer - line->first),
                line->peer < line->first ? "below" : "above");
    else if (line->peer == MPI_ANY_SOURCE)
        fputs("any rank", out);
    else
        fprintf(out, "rank %d", line->peer);
    if (line->state.tag == MPI_ANY_TAG)
        fputs(" with any tag", out);
    else
        fprintf(out, " with tag %d", line->state.tag);
}

static struct kn_source source_of(const char *site)
{
    struct kn_source source = {0};
    if (site)
        kn_site_resolve(site, &source);
    return source;
}

void kn_print_caller(FILE *out, const char *site)
{
    const struct kn_source source = source_of(site);
    if (*source.function)
        fputs(", called from ", out);
    kn_source_print(out, &source);
}

static void print_caller(FILE *out, const struct group *group, uint64_t site)
{
    kn_print_caller(out, kn_lines_text(group->all, site));
}

static void print_concurrent_calls(FILE *out, const struct group *group)
{
    const struct kn_rank_state *state = &group->runs->state;
    fprintf(out, " had two threads in MPI at once, which %s does not allow:\n    %s",
            state->subject, state->other_call);
    print_caller(out, group, state->other_site);
    fprintf(out, "\n    %s", state->call);
    print_caller(out, group, state->site);
}

static void print_hold(FILE *out, const struct group *group)
{
    const struct kn_rank_state *state = &group->runs->state;
    fputs("\n    held by the checker", out);
    if (*state->other_call)
        fprintf(out, " for %s", state->other_call);
    print_caller(out, group, state->other_site);
    fprintf(out, ": MPI does not promise that %s",
            state->transfer == KN_SENDING
                ? "the message is buffered"
                : "a collective returns before all members have called it");
}

static void print_wait(FILE *out, const struct group *group)
{
    const struct kn_rank_state *state = &group->runs->state;
    fprintf(out, " %s in %s", is_one_rank(group) ? "waits" : "wait", state->call);
    if (state->transfer != KN_NO_TRANSFER) {
        fputs(state->transfer == KN_SENDING ? " to send a message " : " for a message ", out);
        print_envelope(out, group);
    }
    if (*state->subject)
        fprintf(out, " on %s", state->subject);
    if (state->others)
        fprintf(out, ", or for %d more", state->others);
    print_caller(out, group, state->site);
    fprintf(out, " (%.0f s)", shortest_wait(group));
    if (state->is_held)
        print_hold(out, group);
}

static void print_near_miss(FILE *out, const struct group *group)
{
    const struct kn_rank_state *state = &group->runs->state;
    fprintf(out, " %s a message ", is_one_rank(group) ? "has" : "have");
    print_envelope(out, group);
    fprintf(out, " on %s, but the receive wants ", state->subject);
    if (state->on_other_comm || state->from_other_rank)
        fputs(state->on_other_comm ? "another communicator" : "another sender", out);
    else
        fprintf(out, "tag %d", state->wanted_tag);
}

static void print_group(FILE *out, const struct group *group)
{
    const struct kn_line *line = group->runs;
    bool one = is_one_rank(group);
    fputs(line->state.doing == KN_RANK_NEAR_MISS ? "    near miss: " : "  ", out);
    print_ranks(out, group);
    if (one && line->pid && line->state.doing != KN_RANK_NEAR_MISS)
        fprintf(out, " (pid %d on %s)", line->pid, line->host);
    switch (line->state.doing) {
    case KN_RANK_WAITS:
        print_wait(out, group);
        break;
    case KN_RANK_NEAR_MISS:
        print_near_miss(out, group);
        break;
    case KN_RANK_IN_CALL:
        fprintf(out, " %s running, now in %s", one ? "is" : "are", line->state.call);
        print_caller(out, group, line->state.site);
        break;
    case KN_RANK_OUTSIDE_MPI:
        fprintf(out, " %s outside MPI", one ? "is" : "are");
        break;
    case KN_RANK_FLOW_CONTROL:
        fprintf(out,
                " %s %d MiB of messages with no receive, so flow control makes even short sends "
                "to %s wait for one",
                one ? "holds" : "hold", line->state.mebibytes, one ? "it" : "them");
        break;
    case KN_RANK_CONCURRENT_CALLS:
        print_concurrent_calls(out, group);
        break;
    case KN_RANK_SILENT:
        fputs(" did not answer: stopped, cut off, or held up by a file", out);
        break;
    case KN_RANK_UNASKED:
        fputs(" could not be asked, for the way there leads through a rank that did not answer",
              out);
        break;
    case KN_RANK_FAILED:
        fprintf(out, " %s failed", one ? "has" : "have");
        break;
    case KN_RANK_STACK:
        break;
    }
    fputc('\n', out);
}

void kn_lines_print(FILE *out, const struct kn_lines *lines, size_t most)
{
    struct group *groups;
    size_t count = make_groups(lines, &groups);
    for (size_t i = 0; i < KN_MIN(count, most); i++)
        print_group(out, &groups[i]);
    if (count > most)
        fprintf(out, "  and %zu more lines, which koine why --json gives\n", count - most);
    free(groups);
}

static void print_text_member(FILE *out, const char *name, const char *text)
{
    if (*text) {
        fprintf(out, ", \"%s\": ", name);
        kn_json_print_string(out, text);
    }
}

static void print_number_member(FILE *out, const char *name, int number, int any)
{
    if (number == any)
        fprintf(out, ", \"%s\": \"any\"", name);
    else
        fprintf(out, ", \"%s\": %d", name, number);
}

static void print_caller_members(FILE *out, const struct group *group, uint64_t site)
{
    const struct kn_source source = source_of(kn_lines_text(group->all, site));
    print_text_member(out, "caller", source.function);
    print_text_member(out, "file", source.file);
    if (source.line)
        fprintf(out, ", \"line\": %d", source.line);
}

static void print_group_json(FILE *out, const struct group *group)
{
    static const char *const doings[] = {"waiting",     "near miss",    "running",
                                         "outside MPI", "no answer",    "not asked",
                                         "failed",      "flow control", "two threads"};
    const struct kn_line *line = group->runs;
    const struct kn_rank_state *state = &line->state;
    fprintf(out, "{\"state\": \"%s\", \"ranks\": [", doings[state->doing]);
    for (size_t i = 0; i < group->count; i++)
        fprintf(out, "%s[%d, %d]", i ? ", " : "", line[i].first, line[i].last);
    fputc(']', out);
    if (is_one_rank(group) && line->pid) {
        fprintf(out, ", \"pid\": %d", line->pid);
        print_text_member(out, "host", line->host);
    }
    print_text_member(out, "call", state->call);
    print_text_member(out, state->doing == KN_RANK_CONCURRENT_CALLS ? "thread_level" : "on",
                      state->subject);
    print_caller_members(out, group, state->site);
    if (state->is_held)
        fputs(", \"held_by_checker\": true", out);
    if (*state->other_call) {
        kn_json_print_member(out, state->is_held ? ", \"started_by\": {" : ", \"other_thread\": {",
                             "call", state->other_call);
        print_caller_members(out, group, state->other_site);
        fputc('}', out);
    }
    if (state->transfer != KN_NO_TRANSFER) {
        print_text_member(out, "direction", state->transfer == KN_SENDING ? "send" : "receive");
        if (group->relative)
            fprintf(out, ", \"peer_offset\": %d", line->peer - line->first);
        else
            print_number_member(out, "peer", line->peer, MPI_ANY_SOURCE);
        print_number_member(out, "tag", state->tag, MPI_ANY_TAG);
    }
    if (state->doing == KN_RANK_NEAR_MISS) {
        print_number_member(out, "wanted_tag", state->wanted_tag, MPI_ANY_TAG);
        print_text_member(out, "differs_in",
                          state->on_other_comm     ? "communicator"
                          : state->from_other_rank ? "sender"
                                                   : "tag");
    }
    if (state->doing == KN_RANK_FLOW_CONTROL)
        fprintf(out, ", \"unexpected_mib\": %d", state->mebibytes);
    if (state->doing == KN_RANK_WAITS)
        fprintf(out, ", \"other_transfers\": %d, \"seconds\": %d", state->others,
                (int)shortest_wait(group));
    fputc('}', out);
}

void kn_lines_print_json(FILE *out, const struct kn_lines *lines)
{
    struct group *groups;
    size_t count = make_groups(lines, &groups);
    fputc('[', out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        print_group_json(out, &groups[i]);
    }
    fputc(']', out);
    free(groups);
}
