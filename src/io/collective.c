/* Deciding how a collective access is done, and running a file's collectives in order. */
#include "io/collective.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/memory.h"
#include "coll/state.h"
#include "core_api.h"

/* Longer runs are moved about as quickly one by one as together. */
enum { LONG_LOCAL_RUN = 32 << 10, LONG_REMOTE_RUN = 1 << 20 };

static int size_of(const struct kn_collective *collective)
{
    return collective->file->comm->base.peers.size;
}

static struct kn_share *own_share(struct kn_collective *collective)
{
    return &collective->shares[collective->file->comm->base.rank];
}

/* Evenly spread, and each on a node of its own while there are enough. */
int kn_collective_rank_of(const struct kn_collective *collective, int aggregator)
{
    struct kn_comm *comm = collective->file->comm;
    const struct kn_hierarchy *hierarchy = kn_hierarchy_of(comm);
    struct kn_subgroup group =
        hierarchy->has_two_levels && collective->aggregators <= hierarchy->nodes
            ? hierarchy->leaders
            : kn_subgroup_of(comm);
    return kn_subgroup_rank(&group,
                            (int)((long)aggregator * group.ranks.size / collective->aggregators));
}

bool kn_collective_pairs(const struct kn_collective *collective, int rank, int aggregator)
{
    const struct kn_share *share = &collective->shares[rank];
    if (!share->bytes)
        return false;
    uint64_t first = share->first / collective->window_bytes, count = collective->aggregators;
    uint64_t last = (share->end - 1) / collective->window_bytes;
    return (aggregator + count - first % count) % count <= last - first;
}

void kn_collective_post(const struct kn_collective *collective, bool sending, int rank,
                        enum kn_file_tag tag, struct kn_data data,
                        void (*then)(struct kn_request *, void *), void *argument)
{
    const struct kn_envelope *envelope = KN_FILE_ENVELOPE(collective->file, rank, tag);
    kn_request_then(sending ? kn_post_send(envelope, &data, KN_SEND_STANDARD)
                            : kn_post_receive(envelope, &data),
                    then, argument);
}

/* Says whether buffering pays, and if so cuts the windows. Every rank comes to the same answer. */
static bool plan(struct kn_collective *collective)
{
    struct kn_share all = {.first = UINT64_MAX};
    double spans = 0;
    int clients = 0;
    for (int rank = 0; rank < size_of(collective); rank++) {
        const struct kn_share *share = &collective->shares[rank];
        if (!share->bytes)
            continue;
        all = (struct kn_share){KN_MIN(all.first, share->first), KN_MAX(all.end, share->end),
                                all.bytes + share->bytes, all.runs + share->runs};
        spans += (double)(share->end - share->first);
        clients++;
    }
    if (!clients)
        return false;
    const struct kn_hints *hints = &collective->file->hints;
    uint64_t span = all.end - all.first, run = all.bytes / all.runs;
    bool writing = collective->access->io.writing;
    /* Local readers do not hold each other up, so a few may as well each sieve the same span. */
    bool pays = collective->file->facts.storage == KN_LOCAL_STORAGE
                    ? run < LONG_LOCAL_RUN && spans > (double)span * (writing ? 1 : 3)
                    : run < LONG_REMOTE_RUN && clients > 1;
    collective->aggregators = (int)hints->aggregators;
    uint64_t stripe = KN_MIN(hints->stripe_bytes, hints->window_bytes);
    uint64_t even = (span - 1) / collective->aggregators + 1;
    collective->window_bytes =
        KN_MIN(KN_ROUND_UP(even, stripe), hints->window_bytes / stripe * stripe);
    return pays || hints->collective[writing] == KN_ENABLE;
}

/* The file's collectives exchange one at a time, so their messages need no tags of their own. */
static struct kn_collective *next_due(const struct kn_file *file)
{
    struct kn_link *link = file->collectives.first;
    struct kn_collective *first = link ? KN_CONTAINER(link, struct kn_collective, link) : NULL;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that was freed has left the list.
    return first && first->phase == KN_AWAITING_TURN ? first : NULL;
}

static void retire(struct kn_file *file, struct kn_collective *collective)
{
    struct kn_access *access = collective->access;
    bool served = collective->phase == KN_EXCHANGING && own_share(collective)->bytes;
    kn_list_remove(&file->collectives, &collective->link);
    free(collective);
    if (served)
        kn_access_complete(access);
    else
        kn_access_go_alone(access);
}

static void exchange(struct kn_collective *collective)
{
    collective->phase = KN_EXCHANGING;
    collective->unfinished_roles = 1;
    for (int i = 0; i < collective->aggregators; i++) {
        if (kn_collective_rank_of(collective, i) == collective->file->comm->base.rank) {
            collective->unfinished_roles++;
            kn_aggregator_start(collective, i);
        }
    }
    if (own_share(collective)->bytes) {
        collective->unfinished_roles++;
        kn_client_start(collective);
    }
}

/* Retiring gives up the library's lock, and then another thread may close the file. */
static void advance(struct kn_file *file, struct kn_collective *finished)
{
    kn_retain(file);
    if (finished)
        retire(file, finished);
    for (struct kn_collective *next; (next = next_due(file)); retire(file, next)) {
        if (plan(next)) {
            exchange(next);
            if (--next->unfinished_roles)
                break;
        }
    }
    kn_release(file);
}

void kn_collective_role_done(struct kn_collective *collective)
{
    if (--collective->unfinished_roles == 0)
        advance(collective->file, collective);
}

static void shares_arrived(struct kn_request *request, void *argument)
{
    struct kn_collective *collective = argument;
    collective->phase = KN_AWAITING_TURN;
    advance(collective->file, NULL);
}

/* A rank whose bytes do not ascend brings nothing, and moves them itself afterwards. */
static struct kn_share share_of(const struct kn_io *io)
{
    size_t bytes = io->memory.bytes;
    if (!bytes || !kn_data_ascends(&io->places, io->position, bytes))
        return (struct kn_share){0};
    return (struct kn_share){kn_data_address(&io->places, io->position),
                             kn_data_address(&io->places, io->position + bytes - 1) + 1, bytes,
                             kn_data_count_runs(&io->places, io->position, bytes)};
}

void kn_collective_start(struct kn_access *access)
{
    struct kn_file *file = access->call.file;
    /* An atomic access must happen under one lock, which only its own rank can hold. */
    if (file->disk.atomic || !file->hints.buffering ||
        file->hints.collective[access->io.writing] == KN_DISABLE) {
        kn_access_go_alone(access);
        return;
    }
    struct kn_collective *collective =
        kn_allocate(1, sizeof *collective + file->comm->base.peers.size * sizeof(struct kn_share));
    collective->access = access;
    collective->file = file;
    *own_share(collective) = share_of(&access->io);
    kn_list_append(&file->collectives, &collective->link);

    struct kn_type *byte = kn_type_named(MPI_BYTE);
    struct kn_request *request;
    if (kn_allgather(MPI_IN_PLACE, 0, byte, collective->shares, sizeof(struct kn_share), byte,
                     file->comm, (struct kn_form){KN_NONBLOCKING, &request}) != MPI_SUCCESS)
        kn_fatal("%s: %s", kn_call, kn_fault());
    kn_request_then(request, shares_arrived, collective);
}
