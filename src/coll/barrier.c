#include "coll/algorithms.h"
#include "coll/direct/direct.h"
#include "core_api.h"

/* A plan leaves out empty messages, so a signal is one byte. */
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

static void disseminate(struct kn_plan *plan, const struct kn_team *team)
{
    for (long distance = 1; distance < team->ranks.size; distance *= 2)
        kn_plan_exchange(plan, team, kn_team_shift(team, team->me, (int)distance),
                         outgoing_signal(), kn_team_shift(team, team->me, (int)-distance),
                         incoming_signal());
}

/* Member 0 returns once all have come. */
static void report(struct kn_plan *plan, const struct kn_team *team)
{
    if (team->board) {
        const struct kn_blocks none = kn_blocks_same(NULL, 0, kn_type_named(MPI_BYTE));
        kn_plan_note(plan, kn_direct_gather(team, kn_block(&none, 0), &none, 0));
        return;
    }
    const int me = team->me, size = team->ranks.size;
    const long reach = kn_binomial_reach(me, size);
    for (long step = 1; step < reach && me + step < size; step *= 2)
        kn_plan_receive(plan, team, (int)(me + step), incoming_signal());
    kn_plan_wait(plan);
    if (me)
        kn_plan_send_now(plan, team, (int)(me - reach), outgoing_signal());
}

static void dismiss(struct kn_plan *plan, const struct kn_team *team)
{
    kn_team_bcast(plan, team, team->me ? incoming_signal() : outgoing_signal(), 0);
}

static void inter_barrier(struct kn_plan *plan, struct kn_comm *comm)
{
    const struct kn_team local = kn_team_whole(comm->local, plan->form), remote = kn_team_of(comm);
    report(plan, &local);
    if (local.me == 0)
        kn_plan_exchange(plan, &remote, 0, outgoing_signal(), 0, incoming_signal());
    dismiss(plan, &local);
}

static void intra_barrier(struct kn_plan *plan, struct kn_comm *comm)
{
    const struct kn_tiers *tiers = kn_tiers_of(comm);
    if (!tiers->tiered) {
        const struct kn_team team = kn_team_whole(comm, plan->form);
        if (team.board && kn_direct_is_flat(&team))
            kn_direct_barrier(&team);
        else
            disseminate(plan, &team);
        return;
    }
    const struct kn_team *node = kn_team_node(comm, plan->form);
    report(plan, node);
    if (node->me == 0)
        disseminate(plan, &tiers->leaders);
    dismiss(plan, node);
}

static KN_NOINLINE int by_plan(struct kn_comm *comm, struct kn_form form)
{
    struct kn_plan plan;
    kn_plan_begin(&plan, comm, form, KN_BARRIER, 0);
    (kn_comm_is_inter(comm) ? inter_barrier : intra_barrier)(&plan, comm);
    return kn_plan_end(&plan);
}

int kn_barrier(struct kn_comm *comm, struct kn_form form)
{
    const struct kn_team *direct = kn_coll_begin(comm, form);
    if (!direct || !kn_direct_is_flat(direct))
        return by_plan(comm, form);
    kn_direct_barrier(direct);
    return MPI_SUCCESS;
}
