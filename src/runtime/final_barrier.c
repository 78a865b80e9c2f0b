#include "runtime/final_barrier.h"

#include "base/clock.h"
#include "comm/comm.h"
#include "fault/agreement.h"
#include "p2p/p2p.h"
#include "wireup/binomial_tree.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/wireup.h"

#define FIRST_CHECK (10 * KN_MILLISECOND)
#define LONGEST_INTERVAL (10 * KN_SECOND)

struct kn_departure_watch kn_departure_watch(int64_t delay)
{
    int64_t now = kn_now();
    return (struct kn_departure_watch){.began = now, .next_check = now + delay};
}

bool kn_departure_is_seen(struct kn_departure_watch *watch)
{
    int64_t now = kn_now();
    if (!watch->is_seen && now >= watch->next_check) {
        watch->next_check = now + KN_MIN((now - watch->began) / 4, LONGEST_INTERVAL);
        watch->is_seen = kn_supervisor_knows_any_has_left();
    }
    return watch->is_seen;
}

enum direction { RECEIVE, SEND };

static void transfer(enum direction direction, struct kn_comm *everyone, int rank, uint8_t *flags,
                     struct kn_departure_watch *watch)
{
    /* Static, since a request that is given up may still write to it. */
    static uint8_t buffer;
    if (watch->is_seen)
        return;
    buffer = *flags;
    const struct kn_envelope other = {&everyone->base, KN_SUBCONTEXT_COLLECTIVE, rank, 0};
    const struct kn_data data = kn_data_bytes(&buffer, 1);
    struct kn_request *request = direction == SEND ? kn_post_send(&other, &data, KN_SEND_STANDARD)
                                                   : kn_post_receive(&other, &data);
    KN_WAIT_FOR(.request = request,
                request->phase == KN_REQUEST_COMPLETE || kn_departure_is_seen(watch));
    /* It fails only with a rank that has left. */
    if (!watch->is_seen)
        watch->is_seen = kn_request_finish(request, NULL) != MPI_SUCCESS;
    *flags |= buffer;
}

/* Its agreements are numbered, so one communicator serves them all. */
static void meet_survivors(uint8_t *flags)
{
    static struct kn_comm *everyone;
    if (!everyone)
        everyone = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_FINAL);
    int absent_flags = ~*flags;
    kn_agree_at_end(everyone, &absent_flags);
    *flags = (uint8_t)~absent_flags;
}

bool kn_final_barrier(uint8_t *flags, bool may_be_missed)
{
    if (kn_job.tolerates_failures) {
        meet_survivors(flags);
        return true;
    }
    struct kn_departure_watch watch = kn_departure_watch(FIRST_CHECK);
    if (!may_be_missed)
        watch.next_check = INT64_MAX;
    struct kn_comm *everyone = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_RUNTIME);
    struct kn_binomial_node node = kn_binomial_node(kn_job.rank, kn_job.size);
    for (int i = 0; i < node.children; i++)
        transfer(RECEIVE, everyone, kn_binomial_child(kn_job.rank, i), flags, &watch);
    if (kn_job.rank > 0) {
        transfer(SEND, everyone, node.parent, flags, &watch);
        transfer(RECEIVE, everyone, node.parent, flags, &watch);
    }
    for (int i = node.children; i-- > 0;)
        transfer(SEND, everyone, kn_binomial_child(kn_job.rank, i), flags, &watch);
    kn_release(everyone);
    return !watch.is_seen;
}
