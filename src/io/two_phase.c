/* Deciding how a collective access is done, and running a file's collectives in order. */
#include "io/two_phase.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/memory.h"
#include "coll/state.h"
#include "core_api.h"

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

/* Evenly spread, and each on a node of its own while there are enough. */
int kn_aggregator_rank(const struct kn_two_phase *two_phase, int aggregator)
{
    struct kn_comm *comm = two_phase->file->comm;
    const struct kn_hierarchy *hierarchy = kn_hierarchy_of(comm);
    struct kn_subgroup group =
        hierarchy->has_two_levels && two_phase->aggregators <= hierarchy->nodes
            ? hierarchy->leaders
            : kn_subgroup_of(comm);
    return kn_subgroup_rank(&group,
                            (int)((long)aggregator * group.ranks.size / two_phase->aggregators));
}

bool kn_two_phase_may_exchange(const struct kn_two_phase *two_phase, int rank, int aggregator)
{
    const struct kn_access_summary *summary = &two_phase->summaries[rank];
    if (!summary->bytes)
        return false;
    uint64_t first = summary->first / two_phase->chunk_bytes, count = two_phase->aggregators;
    uint64_t last = (summary->end - 1) / two_phase->chunk_bytes;
    return (aggregator + count - first % count) % count <= last - first;
}

void kn_two_phase_post(const struct kn_two_phase *two_phase, bool sending, int rank,
                       enum kn_file_tag tag, struct kn_data data,
                       void (*then)(struct kn_request *, void *), void *argument)
{
    const struct kn_envelope *envelope = KN_FILE_ENVELOPE(two_phase->file, rank, tag);
    kn_request_then(sending ? kn_post_send(envelope, &data, KN_SEND_STANDARD)
                            : kn_post_receive(envelope, &data),
                    then, argument);
}

/* Says whether buffering pays, and if so sets the size of the chunks. Every rank comes to the same
 * answer. */
static bool plan(struct kn_two_phase *two_phase)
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
    bool writing = two_phase->access->io.writing;
    /* Local readers do not hold each other up, so a few may as well each sieve the same span. */
    bool pays = two_phase->file->disk_info.storage == KN_LOCAL_STORAGE
                    ? run < LONG_LOCAL_RUN && spans > (double)span * (writing ? 1 : 3)
                    : run < LONG_REMOTE_RUN && requesters > 1;
    two_phase->aggregators = (int)hints->aggregators;
    uint64_t stripe = KN_MIN(hints->striping_unit, hints->cb_buffer_size);
    uint64_t even = (span - 1) / two_phase->aggregators + 1;
    two_phase->chunk_bytes =
        KN_MIN(KN_ROUND_UP(even, stripe), hints->cb_buffer_size / stripe * stripe);
    return pays || hints->collective[writing] == KN_ENABLE;
}

/* The file's collectives exchange one at a time, so their messages need no tags of their own. */
static struct kn_two_phase *next_due(const struct kn_file *file)
{
    struct kn_link *link = file->collectives.first;
    struct kn_two_phase *first = link ? KN_CONTAINER(link, struct kn_two_phase, link) : NULL;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that was freed has left the list.
    return first && first->phase == KN_AWAITING_TURN ? first : NULL;
}

static void retire(struct kn_file *file, struct kn_two_phase *two_phase)
{
    struct kn_file_access *access = two_phase->access;
    bool served = two_phase->phase == KN_EXCHANGING && own_summary(two_phase)->bytes;
    kn_list_remove(&file->collectives, &two_phase->link);
    free(two_phase);
    if (served)
        kn_access_complete(access);
    else
        kn_access_run_independently(access);
}

static void exchange(struct kn_two_phase *two_phase)
{
    two_phase->phase = KN_EXCHANGING;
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
}

/* Retiring gives up the library's lock, and then another thread may close the file. */
static void advance(struct kn_file *file, struct kn_two_phase *finished)
{
    kn_retain(file);
    if (finished)
        retire(file, finished);
    for (struct kn_two_phase *next; (next = next_due(file)); retire(file, next)) {
        if (plan(next)) {
            exchange(next);
            if (--next->unfinished_roles)
                break;
        }
    }
    kn_release(file);
}

void kn_two_phase_role_done(struct kn_two_phase *two_phase)
{
    if (--two_phase->unfinished_roles == 0)
        advance(two_phase->file, two_phase);
}

static void summaries_arrived(struct kn_request *request, void *argument)
{
    struct kn_two_phase *two_phase = argument;
    two_phase->phase = KN_AWAITING_TURN;
    advance(two_phase->file, NULL);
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

void kn_two_phase_start(struct kn_file_access *access)
{
    struct kn_file *file = access->call.file;
    /* An atomic access must happen under one lock, which only its own rank can hold. */
    if (file->disk.atomic || !file->hints.buffering ||
        file->hints.collective[access->io.writing] == KN_DISABLE) {
        kn_access_run_independently(access);
        return;
    }
    struct kn_two_phase *two_phase = kn_allocate(
        1, sizeof *two_phase + file->comm->base.peers.size * sizeof(struct kn_access_summary));
    two_phase->access = access;
    two_phase->file = file;
    *own_summary(two_phase) = summary_of(&access->io);
    kn_list_append(&file->collectives, &two_phase->link);

    struct kn_type *byte = kn_type_named(MPI_BYTE);
    struct kn_request *request;
    if (kn_allgather(MPI_IN_PLACE, 0, byte, two_phase->summaries, sizeof(struct kn_access_summary),
                     byte, file->comm, (struct kn_form){KN_NONBLOCKING, &request}) != MPI_SUCCESS)
        kn_fatal("%s: %s", kn_call, kn_fault());
    kn_request_then(request, summaries_arrived, two_phase);
}
