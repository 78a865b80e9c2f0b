#include "transport/capabilities.h"

#include <pthread.h>
#include <stdio.h>

#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "transport/fabric/hardware.h"
#include "wireup/proof.h"

/* A warning is an enum kn_outcome, or this. */
enum { STALE_SETTING = 0x80 };
/* Added to a warning that is due only if other nodes have the transport. */
enum { IF_OTHERS_HAVE_IT = 0x40 };
enum { TOPIC_BYTES = 24 };

/* It is published without its trailing zeros. */
struct __attribute__((packed)) capabilities {
    /* Bits, by place. */
    uint8_t open;
    struct kn_capability of[KN_MOST_TRANSPORTS];
};

_Static_assert(sizeof(struct capabilities) <= KN_KVS_VALUE_BYTES,
               "one value of the wire-up holds them");

static struct capabilities own;
static const char *own_addresses[KN_MOST_TRANSPORTS];
static struct kn_capability late[KN_MOST_TRANSPORTS];

/* By rank. An entry never changes. */
static struct kn_map others;
static pthread_mutex_t others_mutex = PTHREAD_MUTEX_INITIALIZER;

void kn_capabilities_add(int place, const struct kn_probe *probe)
{
    const struct kn_probe_result *result = probe->result;
    own.open |= (result->outcome == KN_OUTCOME_OPEN) << place;
    own.of[place] = *probe->capability;
    own_addresses[place] = probe->address;
    /* Only unused hardware deserves a warning, and that comes with a remedy. */
    if (kn_probe_result_is_fault(result) && *result->remedy.text)
        own.of[place].warning = result->outcome;
    else if (kn_probe_result_has_idle_nic(result))
        own.of[place].warning = KN_OUTCOME_PORT_DOWN;
    else if (*result->ignored.text)
        own.of[place].warning = STALE_SETTING;
}

void kn_capabilities_add_late(int place, const struct kn_capability *capability)
{
    late[place] = *capability;
}

const struct kn_capability *kn_capabilities_own(int place)
{
    return own.open >> place & 1 ? &own.of[place] : &late[place];
}

/* An address may take several values of the wire-up. */
static const char *topic_of(int place, size_t offset, char topic[TOPIC_BYTES])
{
    snprintf(topic, TOPIC_BYTES, "%.7s%u", kn_transport_candidate(place)->name,
             (unsigned)(offset / KN_KVS_VALUE_BYTES));
    return topic;
}

/* A NIC that cannot be used is no loss beside one as fast that can. But libfabric in place of UCX
 * does not reach the nodes that have UCX. */
static void drop_needless_warnings(void)
{
    for (int i = 0; i < KN_MOST_TRANSPORTS; i++)
        for (int j = 0; j < KN_MOST_TRANSPORTS; j++) {
            if (!own.of[i].warning || own.of[i].network_count || !own.of[j].network_count ||
                own.of[j].gigabits < own.of[i].gigabits)
                continue;
            const int kind = own.of[j].networks[0].kind;
            bool stands_in = j > i && (kind == KN_NETWORK_INFINIBAND || kind == KN_NETWORK_ROCE);
            own.of[i].warning = stands_in ? own.of[i].warning | IF_OTHERS_HAVE_IT : 0;
        }
}

int kn_capabilities_publish(void)
{
    drop_needless_warnings();
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++) {
        char topic[TOPIC_BYTES];
        size_t bytes = own.of[place].address_bytes;
        for (size_t at = 0; at < bytes; at += KN_KVS_VALUE_BYTES)
            KN_TRY(kn_wireup_publish(KN_SCOPE_RANK, topic_of(place, at, topic),
                                     own_addresses[place] + at,
                                     KN_MIN(bytes - at, KN_KVS_VALUE_BYTES)));
    }
    size_t bytes = sizeof own;
    while (bytes > 1 && !((const char *)&own)[bytes - 1])
        bytes--;
    return kn_wireup_publish(KN_SCOPE_RANK, "caps", &own, bytes);
}

static void fetch(int rank, const char *topic, void *to, size_t room)
{
    char value[KN_KVS_VALUE_BYTES];
    size_t bytes;
    if (kn_wireup_fetch(KN_SCOPE_RANK, rank, topic, value, &bytes) != MPI_SUCCESS)
        kn_fatal("cannot learn how to reach rank %d: %s", rank, kn_fault());
    memcpy(to, value, KN_MIN(bytes, room));
}

static const struct capabilities *capabilities_of(int rank)
{
    if (rank == kn_job.rank)
        return &own;
    pthread_mutex_lock(&others_mutex);
    struct capabilities *theirs = kn_map_get(&others, rank);
    if (!theirs) {
        kn_map_put(&others, rank, theirs = KN_NEW(struct capabilities));
        fetch(rank, "caps", theirs, sizeof *theirs);
    }
    pthread_mutex_unlock(&others_mutex);
    return theirs;
}

bool kn_capabilities_include(int rank, const struct kn_transport *transport)
{
    return capabilities_of(rank)->open >> kn_transport_place(transport) & 1;
}

void *kn_capabilities_fetch_address(const struct kn_transport *transport, int rank)
{
    int place = kn_transport_place(transport);
    size_t bytes = capabilities_of(rank)->of[place].address_bytes;
    char *address = kn_allocate(1, bytes + 1), topic[TOPIC_BYTES];
    for (size_t at = 0; at < bytes; at += KN_KVS_VALUE_BYTES)
        fetch(rank, topic_of(place, at, topic), address + at, bytes - at);
    return address;
}

/* In gigabits, over the best network that both have; -1 if there is none. */
static int speed_between(const struct kn_capability *one, const struct kn_capability *other)
{
    if (!one->network_count && !other->network_count)
        return 0;
    int best = -1;
    if (one->protocol != other->protocol || !(one->subtransports & other->subtransports))
        return best;
    for (int i = 0; i < one->network_count; i++)
        for (int j = 0; j < other->network_count; j++) {
            const struct kn_network_id *a = &one->networks[i], *b = &other->networks[j];
            int speed = KN_MIN(a->gigabits, b->gigabits);
            if (a->kind == b->kind && a->subnet == b->subnet)
                best = KN_MAX(best, speed);
        }
    return best;
}

bool kn_capabilities_agree(const struct kn_capability *one, const struct kn_capability *other)
{
    return speed_between(one, other) >= 0;
}

const struct kn_transport *kn_capabilities_match(int rank, int other)
{
    const struct capabilities *a = capabilities_of(rank), *b = capabilities_of(other);
    const struct kn_transport *best = NULL;
    for (int place = 0, fastest = -1; place < KN_MOST_TRANSPORTS; place++) {
        const struct kn_candidate *candidate = kn_candidates[place];
        if (!((a->open & b->open) >> place & 1))
            continue;
        if (candidate->reaches && kn_job_node_of(rank) == kn_job_node_of(other))
            return candidate->transport;
        int speed = candidate->reaches ? -1 : speed_between(&a->of[place], &b->of[place]);
        if (speed > fastest) {
            fastest = speed;
            best = candidate->transport;
        }
    }
    return best;
}

uint64_t kn_capabilities_network_id(const struct kn_transport *transport)
{
    const struct kn_capability *capability = &own.of[kn_transport_place(transport)];
    char name[80];
    snprintf(name, sizeof name, "%.7s %u %u %u %llu", transport->name, capability->protocol,
             capability->subtransports, capability->networks[0].kind,
             (unsigned long long)capability->networks[0].subnet);
    return kn_hash_text(kn_job.id, name) | 1;
}

static bool has_same_warning(int place, int rank)
{
    return capabilities_of(rank)->of[place].warning == own.of[place].warning;
}

/* Each rank looks back only as far as the last with its warning, so a job makes about one look-up
 * for each node and warning, and a healthy job none. */
static bool warns_first(int place)
{
    for (int local_rank = kn_job.local_rank - 1; local_rank >= 0; local_rank--)
        if (has_same_warning(place, kn_job_local_peer(local_rank)))
            return false;
    for (int node = kn_job.node - 1; node >= 0; node--)
        if (has_same_warning(place, kn_job_first_rank_of(node)))
            return false;
    return true;
}

static bool any_node_has(int place)
{
    for (int node = 0; node < kn_job.nodes; node++)
        if (capabilities_of(kn_job_first_rank_of(node))->open >> place & 1)
            return true;
    return false;
}

void kn_capabilities_warn(int place, const struct kn_probe_result *result)
{
    if (!own.of[place].warning || !warns_first(place))
        return;
    if (own.of[place].warning & IF_OTHERS_HAVE_IT && !any_node_has(place))
        return;
    int more = 0;
    for (int node = kn_job.node + 1; node < kn_job.nodes; node++)
        more += has_same_warning(place, kn_job_first_rank_of(node));
    char where[64] = "this node";
    if (more)
        snprintf(where, sizeof where, "this node and %d more", more);
    if (own.of[place].warning != STALE_SETTING)
        kn_warn("a fast network is idle on %s, because %s; to use it, %s", where, result->why.text,
                result->remedy.text);
    else
        kn_warn("ignoring %s, which leaves nothing usable on %s; unset it", result->ignored.text,
                where);
}
