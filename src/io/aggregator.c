/* Reading and writing windows for the clients of a collective access. Their messages go straight to
 * and from their places in the window. */
#include "base/memory.h"
#include "io/collective.h"
#include "io/coverage.h"

struct source {
    struct aggregator *aggregator;
    int rank;
    size_t count;
    struct kn_strided_run *stripes;
    /* Those of the present window. */
    size_t first, end;
};

struct aggregator {
    struct kn_collective *collective;
    bool writing;
    /* The messages that are not over, and what follows them. */
    size_t unfinished;
    void (*next)(struct aggregator *aggregator);
    /* The present window: where it starts, and all the clients' stripes in it. */
    uintptr_t start;
    struct kn_strided_runs wanted;
    /* The first errno value. Later windows are exchanged all the same, so that no client waits. */
    int error;
    int source_count;
    struct source sources[];
};

#define EACH_SOURCE(source, aggregator)                                                            \
    for (struct source *source = (aggregator)->sources;                                            \
         source < (aggregator)->sources + (aggregator)->source_count; source++)

static void message_done(struct kn_request *request, void *argument)
{
    struct aggregator *aggregator = argument;
    if (--aggregator->unfinished == 0)
        aggregator->next(aggregator);
}

static void post(const struct source *source, bool sending, enum kn_file_tag tag,
                 struct kn_data data)
{
    source->aggregator->unfinished++;
    kn_collective_post(source->aggregator->collective, sending, source->rank, tag, data,
                       message_done, source->aggregator);
}

/* Goes on at once if there is no message to wait for. */
static void then(struct aggregator *aggregator, void (*next)(struct aggregator *))
{
    aggregator->next = next;
    if (!aggregator->unfinished)
        next(aggregator);
}

static void finish(struct aggregator *aggregator)
{
    struct kn_collective *collective = aggregator->collective;
    EACH_SOURCE (source, aggregator)
        free(source->stripes);
    free(aggregator->wanted.items);
    free(aggregator);
    kn_collective_role_done(collective);
}

static struct kn_data in_window(const struct aggregator *aggregator, struct kn_data places)
{
    return kn_data_shifted(places,
                           (uintptr_t)aggregator->collective->file->window - aggregator->start);
}

/* Returns the offset at which the file, or the access, came to an end. */
static uintptr_t access_window(struct aggregator *aggregator)
{
    if (aggregator->error)
        return 0;
    struct kn_file *file = aggregator->collective->file;
    struct kn_data places = kn_coverage_of(&aggregator->wanted);
    struct kn_io io = {&file->disk, aggregator->writing, places,
                       .memory = in_window(aggregator, places)};
    kn_file_perform(file, &io);
    aggregator->error = io.error;
    uintptr_t end = io.done < places.bytes ? kn_data_address(&places, io.done) : UINTPTR_MAX;
    kn_release(places.type);
    return end;
}

/* Of the bytes below `end`. */
static void exchange_contents(struct aggregator *aggregator, uintptr_t end)
{
    EACH_SOURCE (source, aggregator) {
        if (source->first == source->end)
            continue;
        struct kn_data places =
            kn_data_of_strided_runs(source->stripes + source->first, source->end - source->first);
        places.bytes = kn_data_below(&places, 0, places.bytes, end);
        post(source, !aggregator->writing, KN_TAG_CONTENTS, in_window(aggregator, places));
        kn_release(places.type);
    }
}

/* False if no window is left. */
static bool select_window(struct aggregator *aggregator)
{
    uintptr_t lowest = UINTPTR_MAX;
    EACH_SOURCE (source, aggregator) {
        source->first = source->end;
        if (source->first < source->count)
            lowest = KN_MIN(lowest, source->stripes[source->first].address);
    }
    if (lowest == UINTPTR_MAX)
        return false;
    size_t bytes = aggregator->collective->window_bytes;
    aggregator->start = lowest - lowest % bytes;
    aggregator->wanted.count = 0;
    EACH_SOURCE (source, aggregator) {
        aggregator->wanted.sealed = aggregator->wanted.count;
        for (; source->end < source->count &&
               source->stripes[source->end].address < aggregator->start + bytes;
             source->end++)
            kn_strided_runs_add(&aggregator->wanted, source->stripes[source->end]);
    }
    return true;
}

static void write_window(struct aggregator *aggregator);

static void next_window(struct aggregator *aggregator)
{
    if (!select_window(aggregator)) {
        EACH_SOURCE (source, aggregator)
            if (source->count)
                post(source, true, KN_TAG_OUTCOME,
                     kn_data_bytes(&aggregator->error, sizeof aggregator->error));
        then(aggregator, finish);
    } else if (aggregator->writing) {
        exchange_contents(aggregator, UINTPTR_MAX);
        then(aggregator, write_window);
    } else {
        exchange_contents(aggregator, access_window(aggregator));
        then(aggregator, next_window);
    }
}

static void write_window(struct aggregator *aggregator)
{
    access_window(aggregator);
    next_window(aggregator);
}

static void count_arrived(struct kn_request *request, void *argument)
{
    struct source *source = argument;
    if (source->count) {
        source->stripes = kn_allocate(source->count, sizeof *source->stripes);
        post(source, false, KN_TAG_STRIPES,
             kn_data_bytes(source->stripes, source->count * sizeof *source->stripes));
    }
    message_done(request, source->aggregator);
}

static void reserve_window(struct kn_file *file, size_t bytes)
{
    if (file->window_bytes >= bytes)
        return;
    free(file->window);
    file->window = kn_allocate(bytes, 1);
    file->window_bytes = bytes;
}

void kn_aggregator_start(struct kn_collective *collective, int number)
{
    int size = collective->file->comm->base.peers.size;
    struct aggregator *aggregator =
        kn_allocate(1, sizeof *aggregator + size * sizeof *aggregator->sources);
    aggregator->collective = collective;
    aggregator->writing = collective->access->io.writing;
    reserve_window(collective->file, collective->window_bytes);
    for (int rank = 0; rank < size; rank++) {
        if (!kn_collective_pairs(collective, rank, number))
            continue;
        struct source *source = &aggregator->sources[aggregator->source_count++];
        *source = (struct source){.aggregator = aggregator, .rank = rank};
        aggregator->unfinished++;
        kn_collective_post(collective, false, rank, KN_TAG_STRIPE_COUNT,
                           kn_data_bytes(&source->count, sizeof source->count), count_arrived,
                           source);
    }
    then(aggregator, next_window);
}
