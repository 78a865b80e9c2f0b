#include "coll/algorithms.h"
#include "coll/shm/shm.h"
#include "core_api.h"

/* A executor leaves out empty messages, so a signal is one byte. */
static struct kn_data outgoing_signal(void)
{
    static const char byte;
    return kn_data_bytes(&byte, 1);
}

/* Its value means nothing, and the library's lock orders the writes. */
static struct kn_data incoming_signal(void)
{
    static char byte;
    return kn_data_bytes(&byte, 1);
}

static void disseminate(struct kn_executor *exec, const struct kn_subgroup *group)
{
    for (long distance = 1; distance < group->ranks.size; distance *= 2)
        kn_exec_exchange(exec, group, kn_subgroup_shift(group, group->me, (int)distance),
                         outgoing_signal(), kn_subgroup_shift(group, group->me, (int)-distance),
                         incoming_signal());
}

/* Member 0 returns once all have come. */
static void report(struct kn_executor *exec, const struct kn_subgroup *group)
{
    if (group->segment) {
        const struct kn_blocks none = kn_blocks_same(NULL, 0, kn_type_named(MPI_BYTE));
        kn_exec_note(exec, kn_shm_gather(group, kn_block(&none, 0), &none, 0));
        return;
    }
    const int me = group->me, size = group->ranks.size;
    const long reach = kn_binomial_reach(me, size);
    for (long step = 1; step < reach && me + step < size; step *= 2)
        kn_exec_receive(exec, group, (int)(me + step), incoming_signal());
    kn_exec_wait(exec);
    if (me)
        kn_exec_send_now(exec, group, (int)(me - reach), outgoing_signal());
}

static void dismiss(struct kn_executor *exec, const struct kn_subgroup *group)
{
    kn_subgroup_bcast(exec, group, group->me ? incoming_signal() : outgoing_signal(), 0);
}

static void inter_barrier(struct kn_executor *exec, struct kn_comm *comm)
{
    const struct kn_subgroup local = kn_subgroup_whole(comm->local, exec->form),
                             remote = kn_subgroup_of(comm);
    report(exec, &local);
    if (local.me == 0)
        kn_exec_exchange(exec, &remote, 0, outgoing_signal(), 0, incoming_signal());
    dismiss(exec, &local);
}

static void intra_barrier(struct kn_executor *exec, struct kn_comm *comm)
{
    const struct kn_hierarchy *hierarchy = kn_hierarchy_of(comm);
    if (!hierarchy->has_two_levels) {
        const struct kn_subgroup group = kn_subgroup_whole(comm, exec->form);
        if (group.segment && kn_shm_is_flat(&group))
            kn_shm_barrier(&group);
        else
            disseminate(exec, &group);
        return;
    }
    const struct kn_subgroup *node = kn_subgroup_node(comm, exec->form);
    report(exec, node);
    if (node->me == 0)
        disseminate(exec, &hierarchy->leaders);
    dismiss(exec, node);
}

static KN_NOINLINE int with_executor(struct kn_comm *comm, struct kn_form form)
{
    struct kn_executor exec;
    kn_exec_begin(&exec, comm, form, KN_BARRIER, 0);
    (kn_comm_is_inter(comm) ? inter_barrier : intra_barrier)(&exec, comm);
    return kn_exec_end(&exec);
}

int kn_barrier(struct kn_comm *comm, struct kn_form form)
{
    const struct kn_subgroup *shm = kn_coll_begin(comm, form);
    if (!shm || !kn_shm_is_flat(shm))
        return with_executor(comm, form);
    kn_shm_barrier(shm);
    return MPI_SUCCESS;
}
