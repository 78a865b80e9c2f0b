#include "coll/algorithms.h"
#include "coll/shm/shm.h"
#include "core_api.h"

/* From this many bytes for each member, scattering and sharing beats the tree. */
enum { LONG_PART = 16 << 10 };

/* With `boundaries`, a subtree gets its members' parts of the data alone. */
static struct kn_data subtree_data(struct kn_data data, const struct kn_boundaries *boundaries,
                                   long place, long reach, int size)
{
    if (!boundaries)
        return data;
    return kn_slice(data, kn_boundary(boundaries, (int)place),
                    kn_boundary(boundaries, (int)KN_MIN(place + reach, size)));
}

static void descend(struct kn_executor *exec, const struct kn_subgroup *group, struct kn_data data,
                    const struct kn_boundaries *boundaries, int root)
{
    const int size = group->ranks.size, place = kn_subgroup_shift(group, group->me, -root);
    const long reach = kn_binomial_reach(place, size);
    if (place)
        kn_exec_receive_now(exec, group, kn_subgroup_shift(group, group->me, (int)-reach),
                            subtree_data(data, boundaries, place, reach, size));
    for (long step = reach / 2; step; step /= 2)
        if (place + step < size)
            kn_exec_send(exec, group, kn_subgroup_shift(group, group->me, (int)step),
                         subtree_data(data, boundaries, place + step, step, size));
    kn_exec_wait(exec);
}

static void scatter_and_share(struct kn_executor *exec, const struct kn_subgroup *group,
                              struct kn_data data, int root)
{
    const struct kn_packed_parts parts = {
        .whole = data.type ? kn_exec_buffer(exec, data.bytes) : data,
        .boundaries = kn_boundaries_even(data.bytes, group->ranks.size),
        .first = root,
        .first_has_all = true};
    exec->takes_short = false;
    if (group->me == root)
        kn_exec_copy(exec, parts.whole, data);
    descend(exec, group, parts.whole, &parts.boundaries, root);
    kn_bruck_allgather(exec, group, &parts);
    if (group->me != root)
        kn_exec_copy(exec, data, parts.whole);
}

void kn_subgroup_bcast(struct kn_executor *exec, const struct kn_subgroup *group,
                       struct kn_data data, int root)
{
    if (!data.bytes)
        return;
    if (group->segment)
        kn_exec_note(exec, kn_shm_bcast(group, data, root));
    /* Up to four members, the tree's root sends no more than it would otherwise. */
    else if (group->ranks.size > 4 && data.bytes >= (size_t)group->ranks.size * LONG_PART)
        scatter_and_share(exec, group, data, root);
    else
        descend(exec, group, data, NULL, root);
}

void kn_intra_bcast(struct kn_executor *exec, struct kn_comm *comm, struct kn_data data, int root)
{
    const struct kn_hierarchy *hierarchy = kn_hierarchy_of(comm);
    if (!hierarchy->has_two_levels) {
        const struct kn_subgroup group = kn_subgroup_whole(comm, exec->form);
        kn_subgroup_bcast(exec, &group, data, root);
        return;
    }
    struct kn_subgroup leaders = hierarchy->leaders;
    leaders.has_substitute = true;
    leaders.replaced = kn_hierarchy_node_of(hierarchy, root);
    leaders.substitute = root;
    int leader = leaders.replaced == leaders.me ? kn_hierarchy_place_of(hierarchy, root) : 0;
    const struct kn_subgroup *node = kn_subgroup_node(comm, exec->form);
    if (node->me == leader)
        kn_subgroup_bcast(exec, &leaders, data, leaders.replaced);
    kn_subgroup_bcast(exec, node, data, leader);
}

static void inter_bcast(struct kn_executor *exec, struct kn_comm *comm, struct kn_data data,
                        int root)
{
    const struct kn_subgroup remote = kn_subgroup_of(comm);
    if (root == MPI_ROOT) {
        kn_exec_send(exec, &remote, 0, data);
    } else if (root != MPI_PROC_NULL) {
        if (comm->base.rank == 0)
            kn_exec_receive_now(exec, &remote, root, data);
        kn_intra_bcast(exec, comm->local, data, 0);
    }
}

int kn_bcast(void *buffer, MPI_Count count, struct kn_type *datatype, int root,
             struct kn_comm *comm, struct kn_form form)
{
    const struct kn_data data = kn_data_if_any(buffer, count, datatype);
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (kn_unlikely(!data.bytes) && kn_coll_may_skip(comm, form))
        return MPI_SUCCESS;
    if (shm)
        return kn_shm_bcast(shm, data, root);
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, KN_BCAST, root);
    exec.takes_short = kn_front_end.has_lax_counts;
    (kn_comm_is_inter(comm) ? inter_bcast : kn_intra_bcast)(&exec, comm, data, root);
    return kn_exec_end(&exec);
}
