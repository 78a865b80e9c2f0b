/* This rank's lines of the report. */
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "debug/site.h"
#include "object/name.h"
#include "p2p/context.h"
#include "p2p/flow_control.h"
#include "p2p/long_waits.h"
#include "p2p/transfer.h"
#include "p2p/unexpected.h"
#include "tool/stuck/lines.h"
#include "tool/stuck/thread_level.h"
#include "wireup/wireup.h"

/* Only the oldest messages of each queue are looked at for a near miss. */
enum { MESSAGES_SEARCHED = 1000 };

static struct kn_object *object_at(size_t handle)
{
    return handle ? kn_object_at(handle) : NULL;
}

static void name_subject(struct kn_rank_state *state, const struct kn_object *object)
{
    /* One with no handle is the library's own. */
    if (!kn_object_handle(object))
        return;
    const char *name = object->name ? object->name : object->default_name;
    memset(state->subject, 0, sizeof state->subject);
    if (name && *name)
        snprintf(state->subject, sizeof state->subject, "%s", name);
    else if (object->kind == KN_COMM)
        snprintf(state->subject, sizeof state->subject, "an unnamed communicator of %d",
                 ((const struct kn_comm_base *)object)->peers.size);
    else
        snprintf(state->subject, sizeof state->subject, "a %s", kn_kind_noun(object->kind));
}

static int peer_of(const struct kn_envelope *envelope)
{
    return envelope->rank < 0 ? MPI_ANY_SOURCE
                              : kn_procs_at(&envelope->comm->peers, envelope->rank);
}

/* How alike a message is to the one wanted: 2 if one thing differs, 0 if more do. */
static int similarity(const struct kn_envelope *wanted, const struct kn_comm_base *comm,
                      const struct kn_unexpected *message)
{
    int proc = peer_of(wanted);
    return (comm == wanted->comm) + (proc == MPI_ANY_SOURCE || proc == message->peer->proc) +
           (wanted->tag == MPI_ANY_TAG || wanted->tag == message->match.tag);
}

static bool add_near_miss_in(struct kn_lines *lines, struct kn_line line,
                             const struct kn_envelope *wanted, const struct kn_comm_base *comm)
{
    int searched = 0;
    KN_LIST_FOR_EACH (link, &comm->context->subcontexts[KN_SUBCONTEXT_USER].unexpected.entries) {
        const struct kn_unexpected *message = KN_CONTAINER(link, struct kn_unexpected, match.link);
        if (searched++ == MESSAGES_SEARCHED)
            break;
        if (similarity(wanted, comm, message) != 2)
            continue;
        memset(&line.state, 0, sizeof line.state);
        line.state.doing = KN_RANK_NEAR_MISS;
        line.state.transfer = KN_RECEIVING;
        line.state.tag = message->match.tag;
        line.state.wanted_tag = wanted->tag;
        line.state.on_other_comm = comm != wanted->comm;
        line.state.from_other_rank = wanted->rank >= 0 && peer_of(wanted) != message->peer->proc;
        name_subject(&line.state, &comm->object);
        line.peer = message->peer->proc;
        kn_lines_add(lines, &line, 1);
        return true;
    }
    return false;
}

static void add_near_miss(struct kn_lines *lines, const struct kn_line *line,
                          const struct kn_envelope *wanted)
{
    bool found = add_near_miss_in(lines, *line, wanted, wanted->comm);
    for (size_t handle = 0; !found && handle < kn_handles.capacity; handle++) {
        const struct kn_comm_base *other = kn_import((void *)handle, KN_COMM);
        found = other && other->context && add_near_miss_in(lines, *line, wanted, other);
    }
}

static bool is_users_transfer(const struct kn_request *request)
{
    return request && request->phase == KN_REQUEST_ACTIVE &&
           kn_request_own_class(request)->release == kn_transfer_release &&
           request->envelope.subcontext == KN_SUBCONTEXT_USER;
}

/* A wait for any of several requests names none, so all the unfinished transfers stand for them. */
static const struct kn_request *any_transfer(int *others)
{
    const struct kn_request *first = NULL;
    KN_FOR_EACH_ENDPOINT (endpoint) {
        for (size_t place = 0; place < kn_request_pool_size(endpoint); place++) {
            const struct kn_request *request = kn_request_in_pool(endpoint, place);
            if (is_users_transfer(request)) {
                *others += first != NULL;
                first = first ? first : request;
            }
        }
    }
    return first;
}

static void describe_wait(struct kn_lines *lines, struct kn_line line,
                          const struct kn_long_wait *wait)
{
    struct kn_rank_state *state = &line.state;
    state->doing = KN_RANK_WAITS;
    snprintf(state->call, sizeof state->call, "%s", wait->call);
    state->site = kn_lines_keep_text(lines, wait->site);
    line.seconds = (float)(kn_now() - wait->since) / KN_SECOND;

    const struct kn_hold *hold = wait->hold;
    state->is_held = hold;
    if (hold && hold->call && strcmp(hold->call, wait->call) != 0) {
        snprintf(state->other_call, sizeof state->other_call, "%s", hold->call);
        state->other_site = kn_lines_keep_text(lines, hold->site);
    }
    const struct kn_request *request = wait->waiter->subject.request;
    const struct kn_envelope *probe = wait->waiter->subject.probe;
    if (!hold && !request && !probe && !wait->subject)
        request = any_transfer(&state->others);
    const struct kn_envelope *envelope = is_users_transfer(request) ? &request->envelope : probe;
    if (hold)
        envelope = hold->envelope.comm ? &hold->envelope : NULL;
    if (envelope) {
        const bool sends = hold || (request && kn_request_is_send(request));
        state->transfer = sends ? KN_SENDING : KN_RECEIVING;
        state->tag = envelope->tag;
        line.peer = peer_of(envelope);
        name_subject(state, &envelope->comm->object);
    } else {
        name_subject(state, wait->subject || !request ? object_at(wait->subject) : request->owner);
    }
    /* Threads that wait alike share a line. */
    for (size_t i = 0; i < lines->count; i++)
        if (lines->items[i].first == line.first && lines->items[i].peer == line.peer &&
            memcmp(&lines->items[i].state, state, sizeof *state) == 0)
            return;
    kn_lines_add(lines, &line, 1);
    if (envelope && state->transfer == KN_RECEIVING)
        add_near_miss(lines, &line, envelope);
}

static void describe_concurrent_calls(struct kn_lines *lines, struct kn_line line,
                                      const struct kn_concurrent_calls *calls)
{
    struct kn_rank_state *state = &line.state;
    state->doing = KN_RANK_CONCURRENT_CALLS;
    snprintf(state->subject, sizeof state->subject, "%s", calls->level);
    snprintf(state->call, sizeof state->call, "%s", calls->second.call);
    snprintf(state->other_call, sizeof state->other_call, "%s", calls->waiting.call);
    state->site = kn_lines_keep_text(lines, calls->second.site);
    state->other_site = kn_lines_keep_text(lines, calls->waiting.site);
    kn_lines_add(lines, &line, 1);
}

void kn_lines_describe_self(struct kn_lines *lines, const char *call)
{
    struct kn_line line;
    memset(&line, 0, sizeof line);
    line.first = line.last = kn_job.rank;
    line.pid = getpid();
    struct utsname system;
    uname(&system);
    snprintf(line.host, sizeof line.host, "%.63s", system.nodename);

    size_t held_bytes = 0;
    KN_FOR_EACH_ENDPOINT (endpoint)
        if (kn_flow_blocks_senders(kn_flow_of(endpoint)))
            held_bytes += kn_flow_of(endpoint)->held_bytes;
    if (held_bytes) {
        struct kn_line full = line;
        full.state.doing = KN_RANK_FLOW_CONTROL;
        full.state.mebibytes = (int)(held_bytes >> 20);
        kn_lines_add(lines, &full, 1);
    }
    if (kn_concurrent_calls.second.call)
        describe_concurrent_calls(lines, line, &kn_concurrent_calls);
    KN_LIST_FOR_EACH (link, &kn_long_waits)
        describe_wait(lines, line, KN_CONTAINER(link, struct kn_long_wait, link));
    if (!kn_long_waits.first) {
        line.state.doing = call ? KN_RANK_IN_CALL : KN_RANK_OUTSIDE_MPI;
        snprintf(line.state.call, sizeof line.state.call, "%s", call ? call : "");
        line.state.site = kn_lines_keep_text(lines, call ? kn_site_here(NULL) : NULL);
        kn_lines_add(lines, &line, 1);
    }
}
