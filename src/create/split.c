/* Splitting a communicator: one allgather, then each process sorts its own part alone. */
#include "base/error.h"
#include "base/memory.h"
#include "create/bytes.h"
#include "create/create.h"

struct color_and_key {
    uint64_t color;
    /* Only rank 0 makes one. The parts have no member in common, so they all use it. */
    uint64_t context_id;
    int key, rank;
};

static int compare_keys(const void *left, const void *right)
{
    const struct color_and_key *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* Finds the members of my colour among those whom the ranks of `comm` stand for. */
static int find_part(struct kn_comm *comm, const struct color_and_key *mine, struct kn_group **part,
                     uint64_t *context_id)
{
    const struct kn_group *whole = kn_comm_is_inter(comm) ? comm->remote_group : comm->group;
    struct color_and_key *entries = kn_allocate(whole->procs.size, sizeof *entries);
    int rc = kn_allgather_bytes(mine, sizeof *mine, entries, comm);
    *context_id = entries[0].context_id;

    int count = 0;
    if (rc == MPI_SUCCESS && mine->color != KN_NO_COLOR)
        for (int rank = 0; rank < whole->procs.size; rank++)
            if (entries[rank].color == mine->color)
                entries[count++] = entries[rank];
    qsort(entries, count, sizeof *entries, compare_keys);
    int *ranks = kn_allocate(count, sizeof *ranks);
    for (int i = 0; i < count; i++)
        ranks[i] = entries[i].rank;
    free(entries);
    *part = kn_group_select(whole, ranks, count);
    return rc;
}

int kn_comm_split_wide(struct kn_comm *comm, uint64_t color, int key, struct kn_comm **newcomm)
{
    int rank = comm->base.rank;
    struct color_and_key mine = {color, rank == 0 ? kn_context_id_create() : 0, key, rank};
    struct kn_group *group = NULL, *remote = NULL;
    uint64_t our_id = 0, their_id = 0;
    /* This comes first, since it fails in both groups if a member of either has died. */
    int rc = kn_comm_is_inter(comm) ? find_part(comm, &mine, &remote, &their_id) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        rc = find_part(comm->local ? comm->local : comm, &mine, &group, &our_id);
    *newcomm = NULL;
    if (rc == MPI_SUCCESS && (remote ? remote : group)->procs.size) {
        *newcomm = kn_comm_new(comm, group, remote);
        kn_comm_open(*newcomm, our_id, their_id);
    }
    kn_release(group);
    kn_release(remote);
    return rc;
}

int kn_comm_split(struct kn_comm *comm, int color, int key, struct kn_comm **newcomm)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return kn_fail(MPI_ERR_ARG, "color is %d, but must be MPI_UNDEFINED or not negative",
                       color);
    return kn_comm_split_wide(comm, color < 0 ? KN_NO_COLOR : (uint64_t)color, key, newcomm);
}
