/* An open file. */
#pragma once

#include "comm/comm.h"
#include "fault/clone.h"
#include "io/disk.h"
#include "io/hints.h"
#include "io/shared_pointer.h"
#include "io/view.h"
#include "p2p/p2p.h"

struct kn_file {
    struct kn_object object;
    /* A private duplicate of the user's communicator. */
    struct kn_comm *comm;
    char *name;
    /* The end of `name`, without a prefix such as "ufs:". */
    const char *path;
    int amode;
    /* What `path` is relative to, in the process that will delete the file; or else AT_FDCWD. */
    int directory;
    struct kn_disk disk;
    /* The same in all the processes: the most restrictive values that any has found. */
    struct kn_disk_info disk_info;
    /* The table of range locks, if there is one. */
    struct kn_region lock_region;
    struct kn_hints hints;
    /* The hint mpi_assert_memory_alloc_kinds, if it was given. */
    struct kn_info *assertions;
    struct kn_file_view view;
    /* In etypes. */
    MPI_Offset pointer;
    struct kn_shared_pointer shared;
    /* Whether this process has changed the file since it was last flushed. */
    bool dirty;
    bool atomic;
    /* Whether a fault has interrupted a change of hints, so that others may sieve their writes. */
    bool may_lack_locks;

    /* The accesses that have begun and not ended; and of those the collective ones, in order. */
    size_t active_accesses;
    struct kn_list collectives;
    /* The error code of a two-phase access that this rank has left unfinished; or 0. */
    int exchange_error;
    /* The split collective that has begun, or NULL; and which it is. */
    struct kn_request *split;
    int split_kind;
    /* Where an aggregator assembles a chunk of the file; see two_phase.h. */
    char *collective_buffer;
    size_t collective_buffer_bytes;
};

enum kn_file_tag {
    KN_TAG_POINTER_STEP,
    KN_TAG_POINTER_VALUE,
    KN_TAG_RUN_COUNT,
    KN_TAG_RUNS,
    KN_TAG_CONTENTS,
    KN_TAG_ERRNO,
};

#define KN_FILE_ENVELOPE(file, rank, tag)                                                          \
    ((struct kn_envelope[]){kn_clone_envelope((file)->comm, rank, tag)})

KN_INLINE bool kn_file_is_rank_0(const struct kn_file *file)
{
    return file->comm->base.rank == 0;
}

/* Fails once a member has; see fault/clone.h. */
KN_INLINE int kn_file_check_members(const struct kn_file *file)
{
    return kn_clone_has_failed(file->comm) ? kn_fail_for_clone(file->comm) : MPI_SUCCESS;
}

/* Unmaps a region that rank 0 has made, and there frees it. Not after a fault, when nothing says
 * that the others have finished with it. */
KN_INLINE void kn_file_detach(const struct kn_file *file, struct kn_region *region)
{
    if (region->base)
        kn_region_detach(region, kn_file_is_rank_0(file) && !kn_clone_has_failed(file->comm));
}

/* Fails with the class for that errno value, or error of disk_limits.h, saying "cannot <action>
 * <name>"; succeeds for 0.
 */
int kn_file_check_errno(int error, const char *action, const char *name);

/* Collective, and a barrier. Fails everywhere if `rc` is a failure anywhere. A fault may fail it in
 * some ranks only, and hides no failure of the rank's own. */
int kn_file_agree(struct kn_comm *comm, int rc);
/* The same, and also fails unless all give the same value of the argument `name`. */
int kn_file_agree_on(struct kn_comm *comm, int rc, const char *name, int64_t value);

/* Waits for this process's accesses to end. An unfinished split collective is an error. */
int kn_file_wait_for_accesses(struct kn_file *file);

enum kn_lock_reach { KN_LOCKS_FAIL, KN_LOCKS_REACH_SOME, KN_LOCKS_REACH_ALL };

/* Collective: which of the ranks see an fcntl() lock that rank 0 takes on a writable file. */
int kn_file_probe_locks(struct kn_file *file, enum kn_lock_reach *reach);
/* Collective, while no access is under way: makes kn_range_lock() usable, if it can. */
int kn_file_prepare_locks(struct kn_file *file, bool *available);
/* Once no process uses them any more. */
void kn_file_free_locks(struct kn_file *file);

/* Each fails unless the file's access mode allows it. */
int kn_file_check_direction(const struct kn_file *file, bool writing);
int kn_file_check_seekable(const struct kn_file *file);
