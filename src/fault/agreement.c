#include "fault/agreement.h"

#include <stdio.h>

#include "base/memory.h"
#include "core_api.h"
#include "fault/revoke.h"
#include "fault/state.h"
#include "object/errhandler.h"
#include "p2p/context.h"
#include "transport/detector/detector.h"
#include "transport/failure.h"
#include "transport/foreign.h"

/* Four waves cross the tree, and a send costs far less than a level. */
enum { RADIX = 8 };

/* A packet's token is the agreement's number, its source the sender's, and its tag has the step
 * below the ballot. Its payload is the vote. */
enum { STEPS = 8 };

struct packet {
    struct kn_destination destination;
    struct kn_link link;
    struct kn_peer *peer;
    struct kn_header header;
    _Alignas(struct kn_vote) char payload[];
};

struct agreement {
    struct kn_consensus consensus;
    struct kn_link link;
    /* It retains the communicator. */
    struct kn_request *request;
    struct kn_members members;
    uint32_t number;
    int failures_at_start;
    kn_decision_handler *decided;
    void *argument;
};

/* An endpoint's. All their work is done in one task, since a send may report a failure. */
struct agreements {
    struct kn_list active;
    /* Packets that are new; and those of agreements that have not begun here. */
    struct kn_list arrived, early;
    struct kn_task task;
};

static struct agreements *agreements_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_AGREEMENTS, sizeof(struct agreements));
}

static struct kn_comm *comm_of(const struct agreement *agreement)
{
    return (struct kn_comm *)agreement->request->owner;
}

/* A process of a job that has finalized answers no late message. It has decided or died, and the
 * protocol allows for a death at either point. */
static bool is_gone(int proc)
{
    return kn_proc_has_failed(proc) ||
           (proc >= kn_job.size && kn_detector_other_job_has_finished(kn_identity_of(proc).job));
}

static bool is_dead(const struct kn_consensus *consensus, int member)
{
    const struct agreement *agreement = (const struct agreement *)consensus;
    return is_gone(kn_members_proc(&agreement->members, member));
}

static void send_packet(int proc, uint64_t context_id, uint32_t number,
                        const struct kn_consensus_message *message, bool is_unexpected)
{
    struct kn_header header =
        kn_header_of(KN_PACKET_AGREEMENT, number, message->vote ? kn_vote_bytes(message->vote) : 0);
    header.context = context_id;
    header.source = message->from;
    header.tag = (int)message->step + STEPS * KN_MAX(message->ballot, 0);
    kn_send_notice(proc, &header, message->vote, is_unexpected);
}

/* A member that has decided expects nothing more. */
static void send_message(struct kn_consensus *consensus, int to,
                         const struct kn_consensus_message *message)
{
    const struct agreement *agreement = (const struct agreement *)consensus;
    const bool follows_death =
        message->step == KN_CONSENSUS_VOTE_AGAIN ||
        (message->step == KN_CONSENSUS_PROPOSE && kn_failed_count() > agreement->failures_at_start);
    send_packet(kn_members_proc(&agreement->members, to), comm_of(agreement)->base.context_id,
                agreement->number, message, follows_death);
}

static struct agreement *find(struct agreements *agreements, const struct kn_header *header)
{
    KN_LIST_FOR_EACH (link, &agreements->active) {
        struct agreement *agreement = KN_CONTAINER(link, struct agreement, link);
        if (comm_of(agreement)->base.context_id == header->context &&
            agreement->number == header->token && !agreement->consensus.is_decided)
            return agreement;
    }
    return NULL;
}

/* A communicator that is not open may have been freed, or be yet to come. */
static bool may_begin(const struct packet *packet)
{
    const struct kn_comm *comm =
        (struct kn_comm *)kn_comm_base_named(packet->peer->endpoint, packet->header.context);
    const struct kn_fault_state *state = comm ? (struct kn_fault_state *)comm->fault_state : NULL;
    return !state || (int32_t)(packet->header.token - state->agreements) >= 0;
}

/* Says whether the packet must be kept. */
static bool deliver(struct agreements *agreements, const struct packet *packet)
{
    const struct kn_header *header = &packet->header;
    const struct kn_consensus_message message = {header->tag % STEPS, header->source,
                                                 header->tag / STEPS,
                                                 (const struct kn_vote *)packet->payload};
    struct agreement *agreement = find(agreements, header);
    if (is_gone(packet->peer->proc))
        return false;
    if (agreement) {
        kn_consensus_receive(&agreement->consensus, &message);
        return false;
    }
    const enum kn_stray_action action = kn_consensus_stray(message.step, may_begin(packet));
    if (action == KN_STRAY_ANSWER_WITH_COMMIT)
        send_packet(packet->peer->proc, header->context, header->token,
                    &(struct kn_consensus_message){KN_CONSENSUS_COMMIT, .from = -1}, false);
    return action == KN_STRAY_KEEP;
}

static void declare_absentees(const struct agreement *agreement, const struct kn_vote *decision)
{
    for (uint32_t i = 0; i < decision->absentee_count; i++) {
        const int proc = kn_members_proc(&agreement->members, decision->absentees[i].member);
        char text[80];
        snprintf(text, sizeof text, "rank %d%s has failed, as other ranks have found",
                 kn_identity_of(proc).rank, proc < kn_job.size ? "" : " of another job");
        kn_proc_declare_failed(proc, text);
    }
}

static void conclude(struct agreement *agreement)
{
    struct kn_comm *comm = comm_of(agreement);
    const struct kn_vote *decision = agreement->consensus.proposal;
    declare_absentees(agreement, decision);
    kn_fault_state(comm);
    if (decision->is_revoked)
        kn_revocation_settle(comm);
    agreement->decided(comm, decision, agreement->request, agreement->argument);
    kn_endpoint_add_work(kn_held_endpoint(), -1);
    kn_request_complete(agreement->request);
    kn_consensus_destroy(&agreement->consensus);
    free(agreement);
}

static struct agreement *take_decided(struct agreements *agreements)
{
    KN_LIST_FOR_EACH (link, &agreements->active) {
        struct agreement *agreement = KN_CONTAINER(link, struct agreement, link);
        if (agreement->consensus.is_decided) {
            kn_list_remove(&agreements->active, link);
            return agreement;
        }
    }
    return NULL;
}

static void advance(struct agreement *agreement)
{
    struct kn_consensus *consensus = &agreement->consensus;
    /* That rank has decided, and can no longer say so. */
    if (comm_of(agreement)->base.context_id == KN_CONTEXT_FINAL && !consensus->is_decided &&
        kn_detector_job_has_finished())
        kn_consensus_receive(consensus,
                             &(struct kn_consensus_message){KN_CONSENSUS_COMMIT, .from = -1});
    if (!consensus->is_decided)
        kn_consensus_advance(consensus);
}

static bool advance_all(struct kn_task *task)
{
    struct agreements *agreements = KN_CONTAINER(task, struct agreements, task);
    for (struct kn_link *link; (link = agreements->arrived.first);) {
        struct packet *packet = KN_CONTAINER(link, struct packet, link);
        kn_list_remove(&agreements->arrived, link);
        if (deliver(agreements, packet))
            kn_list_append(&agreements->early, link);
        else
            free(packet);
    }
    KN_LIST_FOR_EACH (link, &agreements->active)
        advance(KN_CONTAINER(link, struct agreement, link));
    /* A handler may give up the lock. */
    for (struct agreement *agreement; (agreement = take_decided(agreements));)
        conclude(agreement);
    return true;
}

static struct kn_task *task_of(struct kn_endpoint *endpoint)
{
    struct kn_task *task = &agreements_of(endpoint)->task;
    task->run = advance_all;
    return task;
}

void kn_agreements_advance_soon(struct kn_endpoint *endpoint)
{
    if (agreements_of(endpoint)->active.first)
        kn_task_add(endpoint, task_of(endpoint));
}

static void packet_filled(struct kn_destination *destination)
{
    struct packet *packet = (struct packet *)destination;
    kn_list_append(&agreements_of(packet->peer->endpoint)->arrived, &packet->link);
    kn_task_enqueue(packet->peer->endpoint, task_of(packet->peer->endpoint));
}

struct kn_destination *kn_agreement_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    const size_t bytes = kn_header_length(header);
    struct packet *packet = kn_allocate(1, sizeof *packet + bytes);
    *packet = (struct packet){
        {kn_data_bytes(packet->payload, bytes), packet_filled}, .peer = peer, .header = *header};
    return &packet->destination;
}

void kn_agreement_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_destination *destination = kn_agreement_arriving(peer, header);
    kn_data_write(&destination->data, 0, payload, destination->data.bytes);
    packet_filled(destination);
}

static int compare_absentees(const void *left, const void *right)
{
    return ((const struct kn_absentee *)left)->member - ((const struct kn_absentee *)right)->member;
}

static void cast_vote(struct agreement *agreement, const struct kn_fault_state *state, int flag,
                      const uint64_t ids[2])
{
    struct kn_vote *vote =
        kn_allocate(1, sizeof *vote + (size_t)state->failed_count * sizeof *vote->absentees);
    *vote = (struct kn_vote){{ids[0], ids[1]},
                             {~0, ~0},
                             kn_comm_base_is_revoked(&comm_of(agreement)->base),
                             (uint32_t)state->failed_count};
    vote->flags[state->members.own_side] = flag;
    for (int i = 0; i < state->failed_count; i++)
        vote->absentees[i] = (struct kn_absentee){state->failed[i].member, i < state->acknowledged};
    qsort(vote->absentees, vote->absentee_count, sizeof *vote->absentees, compare_absentees);
    kn_consensus_begin(&agreement->consensus, vote);
    free(vote);
}

static const struct kn_request_class agreement_class;

struct kn_request *kn_agreement_start(struct kn_comm *comm, int flag, const uint64_t ids[2],
                                      kn_decision_handler *decided, void *argument, bool is_awaited)
{
    struct kn_endpoint *endpoint = kn_held_endpoint();
    struct agreements *agreements = agreements_of(endpoint);
    struct kn_fault_state *state = kn_fault_state(comm);
    struct agreement *agreement = KN_NEW(struct agreement);
    *agreement = (struct agreement){
        {state->members.size, state->members.self, RADIX, is_dead, .send = send_message},
        .request = kn_request_create(&agreement_class, comm, NULL),
        .members = state->members,
        .number = state->agreements++,
        .failures_at_start = kn_failed_count(),
        .decided = decided,
        .argument = argument};
    cast_vote(agreement, state, flag, ids);
    kn_list_append(&agreements->active, &agreement->link);
    KN_LIST_FOR_EACH (link, &agreements->early) {
        kn_list_remove(&agreements->early, link);
        kn_list_append(&agreements->arrived, link);
    }
    kn_endpoint_add_work(endpoint, 1);
    (is_awaited ? kn_task_enqueue : kn_task_add)(endpoint, task_of(endpoint));
    return agreement->request;
}

static int flag_of(const struct kn_comm *comm, const struct kn_vote *decision)
{
    return decision->flags[kn_members_of(comm).own_side ^ kn_comm_is_inter(comm)];
}

static void report_to_user(struct kn_comm *comm, const struct kn_vote *decision,
                           struct kn_request *request, void *flag)
{
    *(int *)flag = flag_of(comm, decision);
    const struct kn_fault_state *state = kn_fault_state(comm);
    for (int i = 0; i < state->failed_count && !request->status.error; i++) {
        const struct kn_absentee *absentee =
            bsearch(&(struct kn_absentee){state->failed[i].member, false}, decision->absentees,
                    decision->absentee_count, sizeof *absentee, compare_absentees);
        if (absentee && !absentee->is_acknowledged)
            request->status.error = kn_error_capture(
                kn_fail(MPIX_ERR_PROC_FAILED, "not all survivors have acknowledged a failure: %s",
                        kn_failed_at(state->failed[i].place)->text));
    }
}

static const uint64_t no_ids[2];

int kn_comm_iagree(struct kn_comm *comm, int *flag, struct kn_request **request)
{
    *request = kn_agreement_start(comm, *flag, no_ids, report_to_user, flag, false);
    return MPI_SUCCESS;
}

int kn_comm_agree(struct kn_comm *comm, int *flag)
{
    return kn_request_finish(kn_agreement_start(comm, *flag, no_ids, report_to_user, flag, true),
                             NULL);
}

struct outcome {
    int *flag;
    bool *any_failed;
};

static void report_to_library(struct kn_comm *comm, const struct kn_vote *decision,
                              struct kn_request *request, void *argument)
{
    const struct outcome *outcome = argument;
    *outcome->flag = flag_of(comm, decision);
    *outcome->any_failed = decision->absentee_count;
}

void kn_agree_among_survivors(struct kn_comm *comm, int *flag, bool *any_failed)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct outcome outcome = {flag, any_failed};
    kn_request_finish(kn_agreement_start(comm, *flag, no_ids, report_to_library, &outcome, true),
                      NULL);
}

void kn_agree_at_end(struct kn_comm *everyone, int *flag)
{
    struct outcome outcome = {flag, &(bool){false}};
    struct kn_request *request =
        kn_agreement_start(everyone, *flag, no_ids, report_to_library, &outcome, true);
    KN_WAIT_UNTIL(request->phase == KN_REQUEST_COMPLETE || kn_detector_job_has_finished());
    kn_agreements_advance_soon(kn_held_endpoint());
    kn_request_finish(request, NULL);
}
