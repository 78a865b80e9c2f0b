#include "check/runs.h"

#include "base/memory.h"

static int add_run(void *state, uintptr_t address, size_t bytes)
{
    struct kn_runs *runs = state;
    if (runs->count && runs->items[runs->count - 1].end == address) {
        runs->items[runs->count - 1].end += bytes;
        return MPI_SUCCESS;
    }
    if (runs->count == KN_MOST_RUNS)
        return MPI_ERR_NO_MEM;
    if (!(runs->count & (runs->count - 1)))
        runs->items = kn_reallocate(runs->items, KN_MAX(2 * runs->count, 1), sizeof *runs->items);
    runs->items[runs->count++] = (struct kn_range){address, address + bytes};
    return MPI_SUCCESS;
}

static int by_start(const void *a, const void *b)
{
    const struct kn_range *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

struct kn_runs kn_runs_of(const struct kn_data *data)
{
    struct kn_runs runs = {0};
    if (!data->bytes || kn_data_walk(data, 0, data->bytes, add_run, &runs) != MPI_SUCCESS) {
        free(runs.items);
        return (struct kn_runs){0};
    }
    size_t sorted = 1;
    while (sorted < runs.count && runs.items[sorted - 1].end < runs.items[sorted].start)
        sorted++;
    if (sorted == runs.count)
        return runs;
    qsort(runs.items, runs.count, sizeof *runs.items, by_start);
    struct kn_range *last = runs.items;
    for (const struct kn_range *run = last + 1; run < runs.items + runs.count; run++) {
        runs.has_overlap |= run->start < last->end;
        if (run->start <= last->end)
            last->end = KN_MAX(last->end, run->end);
        else
            *++last = *run;
    }
    runs.count = (size_t)(last - runs.items) + 1;
    return runs;
}

static size_t count_before(const struct kn_runs *runs, uintptr_t address)
{
    size_t low = 0, high = runs->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (runs->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool kn_runs_intersect(const struct kn_runs *a, const struct kn_runs *b)
{
    if (!a->count || !b->count)
        return false;
    size_t i = count_before(a, b->items[0].start), j = count_before(b, a->items[0].start);
    while (i < a->count && j < b->count) {
        if (a->items[i].end <= b->items[j].start)
            i++;
        else if (b->items[j].end <= a->items[i].start)
            j++;
        else
            return true;
    }
    return false;
}
