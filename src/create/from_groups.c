/* The constructors that have no parent communicator. The members talk in a bootstrap context that
 * each derives from the tag and the group, and there one of them hands out a real context id. */
#include <string.h>

#include "base/hash.h"
#include "core_api.h"
#include "create/create.h"
#include "create/intercomm.h"
#include "object/errhandler.h"
#include "wireup/proof.h"

static struct kn_comm *open_bootstrap_comm(struct kn_group *group, const char *tag)
{
    struct kn_comm *comm = kn_comm_new(NULL, group, NULL);
    kn_comm_open(comm, kn_context_id_of_hash(kn_group_hash(kn_hash_text(0, tag), group)), 0);
    return comm;
}

static int create(struct kn_group *group, const char *tag, struct kn_comm **newcomm)
{
    struct kn_comm *bootstrap = open_bootstrap_comm(group, tag);
    int rc = kn_comm_create_group(bootstrap, group, 0, newcomm);
    kn_release(bootstrap);
    return rc;
}

static int check(const char *name, const struct kn_group *group, const char *tag,
                 const struct kn_errhandler *errhandler)
{
    KN_TRY(kn_errhandler_check(errhandler, KN_COMM));
    if (strnlen(tag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        return kn_fail(MPI_ERR_ARG, "stringtag is longer than %d characters",
                       MPI_MAX_STRINGTAG_LEN);
    if (group->procs.size && group->rank == MPI_UNDEFINED)
        return kn_fail(MPI_ERR_GROUP, "this process is not in %s", name);
    return MPI_SUCCESS;
}

static int set_errhandler_and_info(struct kn_comm *comm, struct kn_info *info,
                                   struct kn_errhandler *errhandler)
{
    comm->base.object.errhandler = kn_retain(errhandler);
    return kn_comm_set_info(comm, info);
}

int kn_comm_create_from_group(struct kn_group *group, const char *stringtag, struct kn_info *info,
                              struct kn_errhandler *errhandler, struct kn_comm **newcomm)
{
    KN_TRY(check("group", group, stringtag, errhandler));
    *newcomm = NULL;
    if (!group->procs.size)
        return MPI_SUCCESS;
    KN_TRY(create(group, stringtag, newcomm));
    return set_errhandler_and_info(*newcomm, info, errhandler);
}

/* A communicator of the two leaders. */
static int open_bridge(struct kn_group *local, struct kn_group *remote, int remote_leader,
                       const char *tag, struct kn_comm **bridge)
{
    if (!remote)
        return kn_fail(MPI_ERR_GROUP, "remote_group is MPI_GROUP_NULL at the local leader");
    KN_TRY(kn_check_rank_in("remote_leader", -1, remote_leader, remote->procs.size));
    int other = kn_procs_at(&remote->procs, remote_leader);
    if (kn_group_find(local, other) != MPI_UNDEFINED)
        return kn_fail(MPI_ERR_GROUP, "the remote leader is in local_group too");
    struct kn_group *pair = kn_group_pair(other);
    *bridge = open_bootstrap_comm(pair, tag);
    kn_release(pair);
    return MPI_SUCCESS;
}

int kn_intercomm_create_from_groups(struct kn_group *local_group, int local_leader,
                                    struct kn_group *remote_group, int remote_leader,
                                    const char *stringtag, struct kn_info *info,
                                    struct kn_errhandler *errhandler, struct kn_comm **newintercomm)
{
    KN_TRY(check("local_group", local_group, stringtag, errhandler));
    *newintercomm = NULL;
    if (!local_group->procs.size || (remote_group && !remote_group->procs.size))
        return MPI_SUCCESS;
    KN_TRY(kn_check_rank_in("local_leader", -1, local_leader, local_group->procs.size));
    struct kn_comm *local, *bridge = NULL;
    const int local_rc = kn_error_capture(create(local_group, stringtag, &local));
    int rc = MPI_SUCCESS;
    if (local_group->rank == local_leader)
        rc = open_bridge(local_group, remote_group, remote_leader, stringtag, &bridge);
    if (local_rc) {
        if (bridge)
            kn_intercomm_fail_over_pair(local_rc, bridge);
        return local_rc;
    }
    rc = kn_intercomm_build_over_pair(local, local_leader, rc, bridge, newintercomm);
    kn_release(local);
    KN_TRY(rc);
    return set_errhandler_and_info(*newintercomm, info, errhandler);
}
