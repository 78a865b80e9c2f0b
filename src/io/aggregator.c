/* Reading and writing chunks for the requesters of a collective access. Their messages go straight
 * to and from their places in the chunk. */
#include "io/aggregator.h"

#include "base/memory.h"
#include "io/coverage.h"

struct source {
    struct aggregator *aggregator;
    int rank;
    size_t count;
    struct kn_strided_run *strided_runs;
    /* Those of the present chunk. */
    size_t first, end;
};

struct aggregator {
    struct kn_two_phase *two_phase;
    bool writing;
    /* The messages that are not over, and what follows them. One more is counted until then(),
     * since posting may let another thread complete the earlier ones. */
    size_t unfinished;
    void (*next)(struct aggregator *aggregator);
    /* The present chunk: where it starts, and all the requesters' strided runs in it. */
    uintptr_t start;
    struct kn_strided_runs wanted;
    /* Its read or write, and the offset at which that met the end of the file or an error. */
    struct kn_io_job job;
    uintptr_t valid_end;
    /* The first errno value. Later chunks are exchanged all the same, so that no requester waits.
     */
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
    /* The buffer may lack a requester's data, and so must not be written. */
    if (request && kn_two_phase_note(aggregator->two_phase, request) && !aggregator->error)
        aggregator->error = KN_LOST_MESSAGE;
    if (--aggregator->unfinished)
        return;
    aggregator->unfinished = 1;
    aggregator->next(aggregator);
}

static void post(const struct source *source, bool sending, enum kn_file_tag tag,
                 struct kn_data data)
{
    source->aggregator->unfinished++;
    kn_two_phase_post(source->aggregator->two_phase, sending, source->rank, tag, data, message_done,
                      source->aggregator);
}

/* Goes on at once if there is no message to wait for. */
static void then(struct aggregator *aggregator, void (*next)(struct aggregator *))
{
    aggregator->next = next;
    message_done(NULL, aggregator);
}

static void finish(struct aggregator *aggregator)
{
    struct kn_two_phase *two_phase = aggregator->two_phase;
    EACH_SOURCE (source, aggregator)
        free(source->strided_runs);
    free(aggregator->wanted.items);
    free(aggregator);
    kn_two_phase_role_done(two_phase);
}

static struct kn_data in_collective_buffer(const struct aggregator *aggregator,
                                           struct kn_data places)
{
    return kn_data_shifted(places, (uintptr_t)aggregator->two_phase->file->collective_buffer -
                                       aggregator->start);
}

static void access_chunk(struct kn_io_job *job)
{
    struct aggregator *aggregator = KN_CONTAINER(job, struct aggregator, job);
    aggregator->valid_end = 0;
    if (aggregator->error)
        return;
    struct kn_data places = kn_coverage_of(&aggregator->wanted);
    struct kn_io io = {&aggregator->two_phase->file->disk, aggregator->writing, places,
                       .memory = in_collective_buffer(aggregator, places)};
    kn_io_run(&io);
    aggregator->error = io.error;
    aggregator->valid_end =
        io.done < places.bytes ? kn_data_address(&places, io.done) : UINTPTR_MAX;
    kn_release(places.type);
}

static void start_disk_access(struct aggregator *aggregator)
{
    aggregator->two_phase->file->dirty |= aggregator->writing;
    kn_io_job_start(&aggregator->job, aggregator->two_phase->caller);
}

/* Of the bytes below `end`. */
static void exchange_contents(struct aggregator *aggregator, uintptr_t end)
{
    EACH_SOURCE (source, aggregator) {
        if (source->first == source->end)
            continue;
        struct kn_data places = kn_data_of_strided_runs(source->strided_runs + source->first,
                                                        source->end - source->first);
        places.bytes = kn_data_below(&places, 0, places.bytes, end);
        post(source, !aggregator->writing, KN_TAG_CONTENTS,
             in_collective_buffer(aggregator, places));
        kn_release(places.type);
    }
}

/* False if no chunk is left. */
static bool select_chunk(struct aggregator *aggregator)
{
    uintptr_t lowest = UINTPTR_MAX;
    EACH_SOURCE (source, aggregator) {
        source->first = source->end;
        if (source->first < source->count)
            lowest = KN_MIN(lowest, source->strided_runs[source->first].address);
    }
    if (lowest == UINTPTR_MAX)
        return false;
    size_t bytes = aggregator->two_phase->chunk_bytes;
    aggregator->start = lowest - lowest % bytes;
    aggregator->wanted.count = 0;
    EACH_SOURCE (source, aggregator) {
        aggregator->wanted.sealed = aggregator->wanted.count;
        for (; source->end < source->count &&
               source->strided_runs[source->end].address < aggregator->start + bytes;
             source->end++)
            kn_strided_runs_add(&aggregator->wanted, source->strided_runs[source->end]);
    }
    return true;
}

static void next_chunk(struct aggregator *aggregator)
{
    if (!select_chunk(aggregator)) {
        EACH_SOURCE (source, aggregator)
            if (source->count)
                post(source, true, KN_TAG_ERRNO,
                     kn_data_bytes(&aggregator->error, sizeof aggregator->error));
        then(aggregator, finish);
    } else if (aggregator->writing) {
        exchange_contents(aggregator, UINTPTR_MAX);
        then(aggregator, start_disk_access);
    } else {
        start_disk_access(aggregator);
    }
}

static void disk_access_done(struct kn_io_job *job)
{
    struct aggregator *aggregator = KN_CONTAINER(job, struct aggregator, job);
    if (!aggregator->writing)
        exchange_contents(aggregator, aggregator->valid_end);
    then(aggregator, next_chunk);
}

static void runs_arrived(struct kn_request *request, void *argument)
{
    struct source *source = argument;
    if (request->status.error)
        source->count = 0;
    message_done(request, source->aggregator);
}

static void count_arrived(struct kn_request *request, void *argument)
{
    struct source *source = argument;
    if (request->status.error)
        source->count = 0;
    if (source->count) {
        source->strided_runs = kn_allocate(source->count, sizeof *source->strided_runs);
        source->aggregator->unfinished++;
        kn_two_phase_post(
            source->aggregator->two_phase, false, source->rank, KN_TAG_RUNS,
            kn_data_bytes(source->strided_runs, source->count * sizeof *source->strided_runs),
            runs_arrived, source);
    }
    message_done(request, source->aggregator);
}

static void reserve_collective_buffer(struct kn_file *file, size_t bytes)
{
    if (file->collective_buffer_bytes >= bytes)
        return;
    free(file->collective_buffer);
    file->collective_buffer = kn_allocate(bytes, 1);
    file->collective_buffer_bytes = bytes;
}

void kn_aggregator_start(struct kn_two_phase *two_phase, int number)
{
    int size = two_phase->file->comm->base.peers.size;
    struct aggregator *aggregator =
        kn_allocate(1, sizeof *aggregator + size * sizeof *aggregator->sources);
    aggregator->two_phase = two_phase;
    aggregator->writing = two_phase->io->writing;
    aggregator->unfinished = 1;
    aggregator->job = (struct kn_io_job){.run = access_chunk, .done = disk_access_done};
    reserve_collective_buffer(two_phase->file, two_phase->chunk_bytes);
    for (int rank = 0; rank < size; rank++) {
        if (!kn_two_phase_may_exchange(two_phase, rank, number))
            continue;
        struct source *source = &aggregator->sources[aggregator->source_count++];
        *source = (struct source){.aggregator = aggregator, .rank = rank};
        aggregator->unfinished++;
        kn_two_phase_post(two_phase, false, rank, KN_TAG_RUN_COUNT,
                          kn_data_bytes(&source->count, sizeof source->count), count_arrived,
                          source);
    }
    then(aggregator, next_chunk);
}
