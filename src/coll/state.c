#include "coll/state.h"

#include "base/memory.h"
#include "coll/direct/board.h"

/* A board costs as much as some tens of short collectives, so those come first. Only the number of
 * calls decides, on which ranks agree even if their other arguments are wrong. */
enum { CALLS_BEFORE_BOARD = 16, BACK_OFF = 8 };

static void destroy(struct kn_object *object)
{
    struct kn_coll_state *state = (struct kn_coll_state *)object;
    kn_board_destroy(state->seated.board);
    kn_release(state->extension);
    kn_tiers_free(&state->tiers);
    free(state);
}

struct kn_coll_state *kn_coll_state_create(struct kn_comm *comm)
{
    struct kn_coll_state *state = KN_NEW(struct kn_coll_state);
    state->object = KN_OBJECT(KN_NO_KIND, destroy);
    if (!kn_comm_is_inter(comm))
        kn_tiers_find(comm, &state->tiers);
    state->seated = state->tiers.node;
    state->next_attempt = CALLS_BEFORE_BOARD;
    comm->collectives = &state->object;
    return state;
}

const struct kn_team *kn_team_node(struct kn_comm *comm, struct kn_form form)
{
    struct kn_coll_state *state = kn_coll_state(comm);
    if (form.mode != KN_BLOCKING)
        return &state->tiers.node;
    if (!state->seated.board && state->calls_unseated++ == state->next_attempt) {
        state->next_attempt *= BACK_OFF;
        state->seated.board = kn_board_create(comm, &state->tiers.node);
        if (state->seated.board && state->tiers.nodes == 1)
            state->direct = &state->seated;
    }
    return &state->seated;
}

struct kn_team kn_team_cell(struct kn_comm *comm, struct kn_form form)
{
    const int size = kn_tiers_of(comm)->cell;
    struct kn_team cell = kn_team_strided(comm, size, comm->base.rank & -size, 1);
    if (size > 1) {
        const struct kn_team *node = kn_team_node(comm, form);
        cell.board = node->board;
        cell.first_seat = node->me - cell.me;
    }
    return cell;
}
