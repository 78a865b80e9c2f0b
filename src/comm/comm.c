/* The life of a communicator, and what can be asked of it. */
#include "comm/comm.h"

#include "base/error.h"
#include "base/memory.h"
#include "comm/session.h"
#include "core_api.h"
#include "object/attribute.h"
#include "p2p/context.h"
#include "transport/foreign.h"

struct kn_comm *kn_parent_comm;

static bool add_connections(const struct kn_group *group, int change)
{
    if (!group || !group->spans_jobs)
        return false;
    for (int rank = 0; rank < group->procs.size; rank++)
        kn_proc_add_connections(kn_procs_at(&group->procs, rank), change);
    return true;
}

void kn_comm_drop_connections(struct kn_comm *comm)
{
    if (!comm->is_connected_to_other_jobs)
        return;
    comm->is_connected_to_other_jobs = false;
    add_connections(comm->group, -1);
    add_connections(comm->remote_group, -1);
    if (comm->local)
        kn_comm_drop_connections(comm->local);
}

static void drop_groups(struct kn_comm *comm)
{
    kn_release(comm->local);
    kn_release(comm->group);
    kn_release(comm->remote_group);
}

static void destroy(struct kn_object *object)
{
    struct kn_comm *comm = (struct kn_comm *)object;
    /* What follows may give up the lock, and news of faults must no longer find it. */
    if (comm->base.context)
        comm->base.context->comm = NULL;
    kn_release(comm->collectives);
    kn_release(comm->fault_state);
    kn_comm_drop_connections(comm);
    if (comm->base.context_id)
        kn_comm_base_close(&comm->base);
    drop_groups(comm);
    kn_release(comm->topology);
    kn_release(comm->hints);
    free(comm);
}

static void take_groups(struct kn_comm *comm, struct kn_group *group, struct kn_group *remote_group)
{
    comm->base.rank = group->rank;
    comm->base.peers = (remote_group ? remote_group : group)->procs;
    if (group->session)
        comm->base.session_buffer = &group->session->send_buffer;
    comm->group = kn_retain(group);
    comm->remote_group = kn_retain(remote_group);
    comm->is_connected_to_other_jobs = add_connections(group, 1);
    comm->is_connected_to_other_jobs |= add_connections(remote_group, 1);
    if (remote_group)
        comm->local = kn_comm_new(NULL, group, NULL);
}

struct kn_comm *kn_comm_new(const struct kn_comm *parent, struct kn_group *group,
                            struct kn_group *remote_group)
{
    struct kn_comm *comm = KN_NEW_APART(struct kn_comm);
    comm->base.object = KN_OBJECT(KN_COMM, destroy);
    if (parent)
        comm->base.object.errhandler = kn_retain(parent->base.object.errhandler);
    take_groups(comm, group, remote_group);
    return comm;
}

void kn_comm_replace_groups(struct kn_comm *comm, struct kn_group *group,
                            struct kn_group *remote_group)
{
    kn_comm_drop_connections(comm);
    drop_groups(comm);
    take_groups(comm, group, remote_group);
}

void kn_comm_open(struct kn_comm *comm, uint64_t context_id, uint64_t other_id)
{
    const uint64_t own_id = comm->local ? KN_MIN(context_id, other_id) : context_id;
    /* Another job's ranks are reached from endpoint 0 alone. */
    const bool spans_jobs =
        comm->group->spans_jobs || (comm->local && comm->remote_group->spans_jobs);
    const int endpoint = spans_jobs ? 0 : kn_context_id_endpoint(own_id);
    if (comm->local)
        kn_comm_base_open(&comm->local->base, KN_MAX(context_id, other_id), endpoint);
    kn_comm_base_open(&comm->base, own_id, endpoint);
}

struct kn_comm *kn_comm_over_range(int first, int size, uint64_t context_id)
{
    struct kn_group *group = kn_group_new((struct kn_procs){size, first, 1, NULL}, NULL);
    struct kn_comm *comm = kn_comm_new(NULL, group, NULL);
    kn_release(group);
    kn_comm_open(comm, context_id, 0);
    return comm;
}

static void predefine(struct kn_comm *comm, MPI_Comm handle, const char *name)
{
    comm->base.object.default_name = name;
    /* Unlike other predefined objects it is counted, so that it can end. */
    kn_object_predefine(&comm->base.object, handle);
    comm->base.object.references = 1;
}

void kn_comms_start(void)
{
    predefine(kn_comm_over_range(0, kn_job.size, KN_CONTEXT_WORLD), MPI_COMM_WORLD,
              "MPI_COMM_WORLD");
    predefine(kn_comm_over_range(kn_job.rank, 1, kn_context_id_create()), MPI_COMM_SELF,
              "MPI_COMM_SELF");
}

int kn_comms_delete_attributes(void)
{
    KN_TRY(kn_attr_delete_all(kn_import(MPI_COMM_SELF, KN_COMM)));
    return kn_attr_delete_all(kn_import(MPI_COMM_WORLD, KN_COMM));
}

static void remove_predefined(MPI_Comm handle)
{
    struct kn_object *comm = kn_import(handle, KN_COMM);
    kn_object_predefine(NULL, handle);
    comm->handle = 0;
    kn_release(comm);
}

void kn_comms_stop(void)
{
    remove_predefined(MPI_COMM_SELF);
    remove_predefined(MPI_COMM_WORLD);
}

int kn_comm_prepare_to_free(struct kn_comm *comm)
{
    struct kn_object *object = &comm->base.object;
    if (kn_object_is_predefined(object))
        return kn_fail(MPI_ERR_COMM, "comm is %s, which cannot be freed", object->default_name);
    return kn_attr_delete_all(object);
}

int kn_comm_free(struct kn_comm **comm)
{
    KN_TRY(kn_comm_prepare_to_free(*comm));
    if (*comm == kn_parent_comm)
        kn_parent_comm = NULL;
    kn_release(*comm);
    *comm = NULL;
    return MPI_SUCCESS;
}

int kn_comm_get_parent(struct kn_comm **parent)
{
    *parent = kn_parent_comm;
    return MPI_SUCCESS;
}

int kn_comm_size(struct kn_comm *comm, int *size)
{
    *size = comm->group->procs.size;
    return MPI_SUCCESS;
}

int kn_comm_rank(struct kn_comm *comm, int *rank)
{
    *rank = comm->base.rank;
    return MPI_SUCCESS;
}

int kn_comm_group(struct kn_comm *comm, struct kn_group **group)
{
    *group = kn_retain(comm->group);
    return MPI_SUCCESS;
}

int kn_comm_test_inter(struct kn_comm *comm, int *flag)
{
    *flag = kn_comm_is_inter(comm);
    return MPI_SUCCESS;
}

int kn_comm_check_inter(const char *name, const struct kn_comm *comm, bool wanted)
{
    static const char *const nouns[] = {"intracommunicator", "intercommunicator"};
    if (kn_comm_is_inter(comm) != wanted)
        return kn_fail(MPI_ERR_COMM, "%s is an %s, but must be an %s", name, nouns[!wanted],
                       nouns[wanted]);
    return MPI_SUCCESS;
}

int kn_comm_remote_size(struct kn_comm *comm, int *size)
{
    KN_TRY(kn_comm_check_inter("comm", comm, true));
    *size = comm->remote_group->procs.size;
    return MPI_SUCCESS;
}

int kn_comm_remote_group(struct kn_comm *comm, struct kn_group **group)
{
    KN_TRY(kn_comm_check_inter("comm", comm, true));
    *group = kn_retain(comm->remote_group);
    return MPI_SUCCESS;
}

int kn_comm_compare(struct kn_comm *comm1, struct kn_comm *comm2, int *result)
{
    int local, remote = MPI_IDENT;
    kn_group_compare(comm1->group, comm2->group, &local);
    if (kn_comm_is_inter(comm1) != kn_comm_is_inter(comm2))
        remote = MPI_UNEQUAL;
    else if (kn_comm_is_inter(comm1))
        kn_group_compare(comm1->remote_group, comm2->remote_group, &remote);
    /* The constants grow as the likeness falls. */
    int groups = KN_MAX(local, remote);
    *result = comm1 == comm2 ? MPI_IDENT : KN_MAX(groups, MPI_CONGRUENT);
    return MPI_SUCCESS;
}
