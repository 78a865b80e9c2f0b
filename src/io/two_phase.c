/* Deciding how a collective access is done, and running a file's collectives in order. */
#include "io/two_phase.h"

#include "base/lock.h"
#include "base/memory.h"
#include "core_api.h"
#include "io/aggregator.h"
#include "io/requester.h"
#include "object/error_class.h"

/* An entry of the file's `collectives`. */
struct collective {
    struct kn_link link;
    enum { GATHERING_SUMMARIES, AWAITING_TURN, EXCHANGING } state;
    void (*done)(struct kn_io *io, bool has_moved_data, int error);
    struct kn_two_phase two_phase;
    struct kn_access_summary summaries[];
};

/* Longer runs are moved about as quickly one by one as together. */
enum { LONG_LOCAL_RUN = 32 << 10, LONG_REMOTE_RUN = 1 << 20 };

static int size_of(const struct kn_two_phase *two_phase)
{
    return two_phase->file->comm->base.peers.size;
}

static struct kn_access_summary *own_summary(struct kn_two_phase *two_phase)
{
    return &two_phase->summaries[two_phase->file->comm->base.rank];
}

static size_t chunk_size(const struct kn_hints *hints, uint64_t span)
{
    /* Stripes then go round the aggregators as they go round the storage targets. */
    if (hints->striping.targets > 1 && hints->striping.unit <= hints->cb_buffer_size)
        return hints->striping.unit;
    uint64_t step = KN_MIN(hints->alignment, hints->cb_buffer_size);
    uint64_t even = (span - 1) / hints->aggregators + 1;
    return KN_MIN(KN_ROUND_UP(even, step), hints->cb_buffer_size / step * step);
}

/* Says whether buffering pays, and if so sets the size of the chunks. Every rank comes to the same
 * answer. */
static bool choose_layout(struct kn_two_phase *two_phase)
{
    struct kn_access_summary all = {.first = UINT64_MAX};
    double spans = 0;
    int requesters = 0;
    for (int rank = 0; rank < size_of(two_phase); rank++) {
        const struct kn_access_summary *summary = &two_phase->summaries[rank];
        if (!summary->bytes)
            continue;
        all = (struct kn_access_summary){KN_MIN(all.first, summary->first),
                                         KN_MAX(all.end, summary->end), all.bytes + summary->bytes,
                                         all.runs + summary->runs};
        spans += (double)(summary->end - summary->first);
        requesters++;
    }
    if (!requesters)
        return false;
    const struct kn_hints *hints = &two_phase->file->hints;
    uint64_t span = all.end - all.first, run = all.bytes / all.runs;
    bool writing = two_phase->io->writing;
    /* Local readers do not hold each other up, so a few may as well each sieve the same span. */
    bool pays = two_phase->file->disk_info.storage == KN_LOCAL_STORAGE
                    ? run < LONG_LOCAL_RUN && spans > (double)span * (writing ? 1 : 3)
                    : run < LONG_REMOTE_RUN && requesters > 1;
    two_phase->aggregators = (int)hints->aggregators;
    two_phase->chunk_bytes = chunk_size(hints, span);
    return pays || hints->collective[writing] == KN_ENABLE;
}

/* The file's collectives exchange one at a time, so their messages need no tags of their own. */
static struct collective *next_due(const struct kn_file *file)
{
    struct collective *first = (struct collective *)file->collectives.first;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that was freed has left the list.
    return first && first->state == AWAITING_TURN ? first : NULL;
}

static void finish(struct kn_file *file, struct collective *collective)
{
    bool has_moved_data =
        collective->state == EXCHANGING && own_summary(&collective->two_phase)->bytes;
    kn_list_remove(&file->collectives, &collective->link);
    file->exchange_error = file->exchange_error ?: collective->two_phase.error;
    collective->done(collective->two_phase.io, has_moved_data, collective->two_phase.error);
    free(collective);
}

/* Says whether any role is still unfinished. */
static bool start_roles(struct kn_two_phase *two_phase)
{
    /* The extra count keeps a role that ends at once from ending the access. */
    two_phase->unfinished_roles = 1;
    for (int i = 0; i < two_phase->aggregators; i++) {
        if (kn_aggregator_rank(two_phase, i) == two_phase->file->comm->base.rank) {
            two_phase->unfinished_roles++;
            kn_aggregator_start(two_phase, i);
        }
    }
    if (own_summary(two_phase)->bytes) {
        two_phase->unfinished_roles++;
        kn_requester_start(two_phase);
    }
    return --two_phase->unfinished_roles;
}

/* The file is retained, because another thread may close it once its last access has finished. */
static void advance(struct kn_file *file, struct collective *finished)
{
    kn_retain(file);
    if (finished)
        finish(file, finished);
    for (struct collective *next; (next = next_due(file)); finish(file, next)) {
        /* Others may still expect the messages of an earlier access, and would take these. */
        next->two_phase.error = next->two_phase.error ?: file->exchange_error;
        if (next->two_phase.error || !choose_layout(&next->two_phase))
            continue;
        next->state = EXCHANGING;
        if (start_roles(&next->two_phase))
            break;
    }
    kn_release(file);
}

static void roles_done(struct kn_two_phase *two_phase)
{
    advance(two_phase->file, KN_CONTAINER(two_phase, struct collective, two_phase));
}

static void summaries_arrived(struct kn_request *request, void *argument)
{
    struct collective *collective = argument;
    kn_two_phase_note(&collective->two_phase, request);
    collective->state = AWAITING_TURN;
    advance(collective->two_phase.file, NULL);
}

/* A rank whose offsets do not ascend reports no data, and does its access independently afterwards.
 */
static struct kn_access_summary summary_of(const struct kn_io *io)
{
    size_t bytes = io->memory.bytes;
    if (!bytes || !kn_data_ascends(&io->places, io->position, bytes))
        return (struct kn_access_summary){0};
    return (struct kn_access_summary){kn_data_address(&io->places, io->position),
                                      kn_data_address(&io->places, io->position + bytes - 1) + 1,
                                      bytes, kn_data_count_runs(&io->places, io->position, bytes)};
}

/* An atomic access must happen under one lock, which only its own rank can hold. */
bool kn_two_phase_is_allowed(const struct kn_file *file, bool writing)
{
    return !file->disk.atomic && file->hints.buffering &&
           file->hints.collective[writing] != KN_DISABLE;
}

void kn_two_phase_start(struct kn_file *file, struct kn_io *io, struct kn_io_caller *caller,
                        void (*done)(struct kn_io *io, bool has_moved_data, int error))
{
    const size_t summary_bytes = sizeof(struct kn_access_summary);
    struct collective *collective =
        kn_allocate(1, sizeof *collective + file->comm->base.peers.size * summary_bytes);
    collective->done = done;
    collective->two_phase = (struct kn_two_phase){.file = file,
                                                  .io = io,
                                                  .caller = caller,
                                                  .summaries = collective->summaries,
                                                  .roles_done = roles_done};
    *own_summary(&collective->two_phase) = summary_of(io);
    kn_list_append(&file->collectives, &collective->link);

    struct kn_type *byte = kn_type_named(MPI_BYTE);
    struct kn_request *request;
    /* After a fault, the ranks may differ in their hints. */
    const int rc = kn_file_check_members(file)
                       ?: kn_allgather(MPI_IN_PLACE, 0, byte, collective->summaries,
                                       (MPI_Count)summary_bytes, byte, file->comm,
                                       (struct kn_form){KN_NONBLOCKING, .request = &request});
    if (rc == MPI_SUCCESS) {
        kn_request_then(request, summaries_arrived, collective);
        return;
    }
    collective->two_phase.error = kn_error_capture(rc);
    collective->state = AWAITING_TURN;
    advance(file, NULL);
}
