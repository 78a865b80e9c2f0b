/* Finding out together how the ranks of an open file can lock ranges of it. */
#include <errno.h>

#include "base/error.h"
#include "base/lock.h"
#include "create/bytes.h"
#include "io/file.h"
#include "op/op.h"

static int holds_everywhere(const struct kn_file *file, bool here, bool *everywhere)
{
    int all = here;
    KN_TRY(kn_allreduce(MPI_IN_PLACE, &all, 1, kn_type_named(MPI_INT), kn_op_named(MPI_MIN),
                        file->comm, KN_BLOCKING_FORM));
    *everywhere = all;
    return MPI_SUCCESS;
}

int kn_file_probe_locks(struct kn_file *file, enum kn_lock_reach *reach)
{
    int fd = file->disk.fd, error = EAGAIN;
    bool is_rank_0 = kn_file_is_rank_0(file), shared = false;
    /* Another's lock serves as well as rank 0's, but may be dropped before all have looked. */
    for (int tries = 0; tries < 5 && error == EAGAIN && !shared; tries++) {
        if (is_rank_0)
            KN_UNLOCKED(error = kn_probe_lock_take(fd, file->disk.readable));
        int rc = kn_bcast_bytes(&error, sizeof error, 0, file->comm);
        bool seen = !error || error == EAGAIN;
        if (seen && !is_rank_0)
            KN_UNLOCKED(seen = kn_probe_lock_is_seen(fd));
        rc = rc ?: holds_everywhere(file, seen, &shared);
        if (is_rank_0 && !error)
            KN_UNLOCKED(kn_probe_lock_drop(fd));
        KN_TRY(rc);
    }
    *reach = shared                      ? KN_LOCKS_REACH_ALL
             : !error || error == EAGAIN ? KN_LOCKS_REACH_SOME
                                         : KN_LOCKS_FAIL;
    /* A lock that the program takes next must not meet the probe. */
    return kn_barrier(file->comm, KN_BLOCKING_FORM);
}

static int share_table(struct kn_file *file)
{
    struct kn_region *region = &file->lock_region;
    int ranks = file->comm->base.peers.size;
    size_t bytes = kn_range_table_bytes(ranks);
    bool is_rank_0 = kn_file_is_rank_0(file);
    KN_TRY(kn_file_agree(file->comm, is_rank_0 ? kn_region_create(bytes, region) : MPI_SUCCESS));
    if (is_rank_0)
        kn_range_table_start(region->base, ranks);
    uint64_t name = region->name;
    int rc = kn_bcast_bytes(&name, sizeof name, 0, file->comm);
    if (rc == MPI_SUCCESS && !is_rank_0)
        rc = kn_region_attach(name, bytes, region);
    rc = kn_file_agree(file->comm, rc);
    if (rc != MPI_SUCCESS)
        kn_file_free_locks(file);
    file->disk.lock.table = region->base;
    return rc;
}

static int choose_method(struct kn_file *file, enum kn_lock_method *method)
{
    *method = KN_LOCKS_BY_MUTEX;
    if (file->comm->base.peers.size == 1)
        return MPI_SUCCESS;
    bool shares_memory;
    KN_TRY(holds_everywhere(file, kn_shm_reaches(kn_procs_at(&file->comm->base.peers, 0)),
                            &shares_memory));
    *method = KN_LOCKS_BY_TABLE;
    if (shares_memory)
        return share_table(file);
    enum kn_lock_reach reach;
    KN_TRY(kn_file_probe_locks(file, &reach));
    *method = reach == KN_LOCKS_REACH_ALL ? KN_LOCKS_BY_FCNTL : KN_LOCKS_UNAVAILABLE;
    return MPI_SUCCESS;
}

int kn_file_prepare_locks(struct kn_file *file, bool *available)
{
    enum kn_lock_method method = file->disk.lock.method;
    file->disk.lock.procs = &file->comm->base.peers;
    file->disk.lock.rank = file->comm->base.rank;
    if (method == KN_LOCKS_UNTRIED)
        KN_TRY(choose_method(file, &method));
    file->disk.lock.method = method;
    *available = method != KN_LOCKS_UNAVAILABLE;
    return MPI_SUCCESS;
}

void kn_file_free_locks(struct kn_file *file)
{
    kn_file_detach(file, &file->lock_region);
}
