/* A rank's own data in two-phase I/O. */
#include "io/requester.h"

#include "base/memory.h"

struct requester {
    struct kn_two_phase *two_phase;
    struct kn_io *io;
    /* How far messages have been posted, and how many of all kinds are not over. */
    size_t posted, unfinished;
    /* Posting may give up the lock. Another thread must then neither post nor finish. */
    bool is_posting;
    struct per_aggregator {
        struct kn_strided_runs strided_runs;
        int error;
    } with[];
};

/* The bytes from `done` on that lie in one chunk; and whose chunk it is. */
static size_t next_portion(const struct requester *requester, size_t done, int *aggregator)
{
    const struct kn_io *io = requester->io;
    size_t chunk_bytes = requester->two_phase->chunk_bytes;
    size_t chunk = kn_data_address(&io->places, io->position + done) / chunk_bytes;
    *aggregator = (int)(chunk % requester->two_phase->aggregators);
    return kn_data_below(&io->places, io->position + done, io->memory.bytes - done,
                         (chunk + 1) * chunk_bytes);
}

/* No strided run reaches from one chunk into another. */
static void list_strided_runs(struct requester *requester)
{
    const struct kn_io *io = requester->io;
    for (size_t done = 0, bytes; done < io->memory.bytes; done += bytes) {
        int aggregator;
        bytes = next_portion(requester, done, &aggregator);
        struct kn_strided_runs *strided_runs = &requester->with[aggregator].strided_runs;
        strided_runs->sealed = strided_runs->count;
        kn_strided_runs_collect(strided_runs, &io->places, io->position + done, bytes);
    }
}

static void finish(struct requester *requester)
{
    struct kn_two_phase *two_phase = requester->two_phase;
    struct kn_io *io = requester->io;
    for (int i = 0; i < two_phase->aggregators; i++) {
        io->error = io->error ? io->error : requester->with[i].error;
        free(requester->with[i].strided_runs.items);
    }
    if (io->writing)
        io->done = io->memory.bytes;
    if (io->error)
        io->done = 0;
    free(requester);
    kn_two_phase_role_done(two_phase);
}

static void message_done(struct kn_request *request, void *argument);

static void post(struct requester *requester, bool sending, int aggregator, enum kn_file_tag tag,
                 struct kn_data data)
{
    requester->unfinished++;
    kn_two_phase_post(requester->two_phase, sending,
                      kn_aggregator_rank(requester->two_phase, aggregator), tag, data, message_done,
                      requester);
}

/* Keeps a few messages in progress for each aggregator, and finishes after the last. */
static void post_contents(struct requester *requester)
{
    const struct kn_io *io = requester->io;
    size_t most = 5 * (size_t)requester->two_phase->aggregators;
    requester->is_posting = true;
    while (requester->posted < io->memory.bytes && requester->unfinished < most) {
        int aggregator;
        size_t bytes = next_portion(requester, requester->posted, &aggregator);
        struct kn_data portion = kn_data_slice(&io->memory, requester->posted, bytes);
        post(requester, io->writing, aggregator, KN_TAG_CONTENTS, portion);
        kn_release(portion.type);
        requester->posted += bytes;
    }
    requester->is_posting = false;
    if (!requester->unfinished)
        finish(requester);
}

static void message_done(struct kn_request *request, void *argument)
{
    struct requester *requester = argument;
    kn_two_phase_note(requester->two_phase, request);
    /* What lies past the end of the file is not sent. */
    if (!requester->io->writing && request->envelope.tag == KN_TAG_CONTENTS)
        requester->io->done += request->status.bytes;
    requester->unfinished--;
    if (!requester->is_posting)
        post_contents(requester);
}

void kn_requester_start(struct kn_two_phase *two_phase)
{
    struct requester *requester =
        kn_allocate(1, sizeof *requester + two_phase->aggregators * sizeof *requester->with);
    requester->two_phase = two_phase;
    requester->io = two_phase->io;
    requester->is_posting = true;
    list_strided_runs(requester);
    for (int i = 0; i < two_phase->aggregators; i++) {
        if (!kn_two_phase_may_exchange(two_phase, two_phase->file->comm->base.rank, i))
            continue;
        struct per_aggregator *with = &requester->with[i];
        const struct kn_strided_runs *strided_runs = &with->strided_runs;
        post(requester, true, i, KN_TAG_RUN_COUNT,
             kn_data_bytes(&strided_runs->count, sizeof strided_runs->count));
        if (!strided_runs->count)
            continue;
        post(requester, true, i, KN_TAG_RUNS,
             kn_data_bytes(strided_runs->items, strided_runs->count * sizeof *strided_runs->items));
        post(requester, false, i, KN_TAG_ERRNO, kn_data_bytes(&with->error, sizeof with->error));
    }
    post_contents(requester);
}
