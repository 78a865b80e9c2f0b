#include "tool/profile/summary.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/rank_list.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

enum { MOST_ROWS = 20, EXTREME_RANKS = 3 };

struct function_row {
    struct kn_function_time total;
    int64_t longest;
    int slowest_rank;
};

static double seconds(int64_t nanoseconds)
{
    return (double)nanoseconds / KN_SECOND;
}

static double percent(int64_t part, int64_t whole)
{
    return 100.0 * (double)part / (double)KN_MAX(whole, 1);
}

static int add_function(struct function_row *rows, int count,
                        const struct kn_function_time *function, int rank)
{
    struct function_row *row = rows;
    while (row < rows + count && strcmp(row->total.name, function->name) != 0)
        row++;
    if (row == rows + KN_MOST_FUNCTIONS)
        return count;
    memcpy(row->total.name, function->name, sizeof function->name);
    row->total.calls += function->calls;
    row->total.time += function->time;
    row->total.waiting += function->waiting;
    if (function->time > row->longest) {
        row->longest = function->time;
        row->slowest_rank = rank;
    }
    return count + (row == rows + count);
}

static int by_time(const void *one, const void *other)
{
    int64_t a = ((const struct function_row *)one)->total.time,
            b = ((const struct function_row *)other)->total.time;
    return (a < b) - (a > b);
}

static int by_time_outside(const void *one, const void *other)
{
    int64_t a = (*(struct kn_rank_profile *const *)one)->outside;
    int64_t b = (*(struct kn_rank_profile *const *)other)->outside;
    return (a < b) - (a > b);
}

static void print_functions(FILE *out, struct kn_rank_profile *const *profiles, int ranks)
{
    struct function_row *rows = kn_allocate(KN_MOST_FUNCTIONS, sizeof *rows);
    int count = 0;
    int64_t lifetime = 0, inside = 0, waiting = 0;
    for (int i = 0; i < ranks; i++) {
        lifetime += profiles[i]->end - profiles[i]->start;
        for (int f = 0; f < profiles[i]->function_count; f++)
            count = add_function(rows, count, &profiles[i]->functions[f], profiles[i]->rank);
    }
    qsort(rows, count, sizeof *rows, by_time);
    for (int i = 0; i < count; i++) {
        inside += rows[i].total.time;
        waiting += rows[i].total.waiting;
    }
    fprintf(out, "koine: profile of %d rank%s over %.3f s: %.1f%% in MPI, %.1f%% waiting\n", ranks,
            ranks == 1 ? "" : "s", seconds(lifetime / ranks), percent(inside, lifetime),
            percent(waiting, lifetime));
    fprintf(out, "  %-28s %12s %10s %7s %8s %10s %8s\n", "function", "calls", "mean s", "of run",
            "waiting", "most s", "in rank");
    for (const struct function_row *row = rows; row < rows + KN_MIN(count, MOST_ROWS); row++)
        fprintf(out, "  %-28s %12lld %10.6f %6.1f%% %7.1f%% %10.6f %8d\n", row->total.name,
                (long long)row->total.calls, seconds(row->total.time / ranks),
                percent(row->total.time, lifetime), percent(row->total.waiting, row->total.time),
                seconds(row->longest), row->slowest_rank);
    if (count > MOST_ROWS)
        fprintf(out, "  and %d more, each of which took less\n", count - MOST_ROWS);
    free(rows);
}

static void print_ranks(FILE *out, const char *label, struct kn_rank_profile *const *first,
                        int count, int step)
{
    fprintf(out, "    %s:", label);
    for (int i = 0; i < count; i++) {
        const struct kn_rank_profile *profile = first[(ptrdiff_t)i * step];
        fprintf(out, "%s rank %d on %s (%.3f s)", i ? "," : "", profile->rank, profile->host,
                seconds(profile->outside));
    }
    fputc('\n', out);
}

static void print_balance(FILE *out, struct kn_rank_profile *const *profiles, int ranks)
{
    struct kn_rank_profile **sorted = kn_allocate(ranks, sizeof *sorted);
    int64_t total = 0;
    for (int i = 0; i < ranks; i++) {
        sorted[i] = profiles[i];
        total += profiles[i]->outside;
    }
    qsort(sorted, ranks, sizeof *sorted, by_time_outside);
    fprintf(out, "  outside MPI: %.3f s on average; the busiest rank is %.0f%% above that\n",
            seconds(total / ranks), percent(sorted[0]->outside - total / ranks, total / ranks));
    int shown = KN_MIN(EXTREME_RANKS, ranks / 2);
    print_ranks(out, "most", sorted, shown, 1);
    print_ranks(out, "least", sorted + ranks - 1, shown, -1);
    free(sorted);
}

static void print_traffic(FILE *out, struct kn_rank_profile *const *profiles, int ranks)
{
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++) {
        unsigned long long messages = 0, bytes = 0;
        for (int i = 0; i < ranks; i++) {
            messages += profiles[i]->sent[place].messages;
            bytes += profiles[i]->sent[place].bytes;
        }
        if (messages)
            fprintf(out, "  sent over %s: %llu bytes in %llu messages\n",
                    kn_transport_candidate(place)->name, bytes, messages);
    }
}

static void print_algorithms(FILE *out, struct kn_rank_profile *const *profiles, int ranks)
{
    for (int kind = 0; kind < KN_SEGMENT_SETUP; kind++) {
        bool has_line = false;
        for (int algorithm = 0; algorithm < KN_ALGORITHMS; algorithm++) {
            long long calls = 0;
            for (int i = 0; i < ranks; i++)
                calls += profiles[i]->algorithms.calls[kind][algorithm];
            if (!calls)
                continue;
            if (!has_line)
                fprintf(out, "  %s algorithms:", kn_collective_name(kind));
            fprintf(out, "%s %s %lld", has_line ? "," : "", kn_algorithm_name(algorithm), calls);
            has_line = true;
        }
        if (has_line)
            fputc('\n', out);
    }
}

/* The profiles are in the order of their ranks. */
static void print_failed_ranks(FILE *out, struct kn_rank_profile *const *profiles, int count)
{
    struct kn_rank_list failed = {0};
    for (int rank = 0, at = 0; rank < kn_job.size; rank++) {
        if (at < count && profiles[at]->rank == rank)
            at++;
        else if (kn_proc_has_failed(rank))
            kn_rank_list_add(&failed, rank, rank);
    }
    if (failed.count)
        fprintf(out, "  left out: %s, which failed\n", kn_rank_list_text(&failed));
}

void kn_summary_print(struct kn_rank_profile *const *profiles, int count)
{
    /* One write keeps other ranks' lines out of it. */
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        kn_fatal("no memory for the profile");
    print_functions(out, profiles, count);
    if (count > 1)
        print_balance(out, profiles, count);
    print_traffic(out, profiles, count);
    print_algorithms(out, profiles, count);
    print_failed_ranks(out, profiles, count);
    fclose(out);
    fflush(stdout);
    dprintf(STDERR_FILENO, "%s", text);
    free(text);
}
