#include "transport/capabilities.h"

#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "wireup/proof.h"

enum { MOST_NETWORKS = 4, STALE_SETTING = 0x80 };

/* A demanded fabric offers KN_NETWORK_OTHER: whatever the library finds. */
struct __attribute__((packed)) network {
    uint8_t kind;
    uint16_t gigabits;
    uint64_t subnet;
};

struct __attribute__((packed)) part {
    /* An enum kn_outcome that deserves a warning, or STALE_SETTING, or 0. */
    uint8_t complaint;
    /* Of the fastest NIC, usable or not. */
    uint16_t gigabits;
    uint32_t protocol, address_bytes;
    uint8_t subtransports, count;
    struct network networks[MOST_NETWORKS];
};

/* It is published without its trailing zeros. */
struct __attribute__((packed)) capabilities {
    bool has_shm, has_tcp;
    struct part parts[KN_FABRICS];
};

static struct capabilities own;
static struct kn_map others;

static int place_of(const struct kn_fabric *fabric)
{
    int place = 0;
    while (kn_fabrics[place] != fabric)
        place++;
    return place;
}

static const struct network *find_network(const struct part *part, struct network wanted)
{
    for (int i = 0; i < part->count; i++)
        if (part->networks[i].kind == wanted.kind && part->networks[i].subnet == wanted.subnet)
            return &part->networks[i];
    return NULL;
}

void kn_capabilities_add(int place, const struct kn_fabric_hints *hints,
                         const struct kn_probe_result *result)
{
    struct part *part = &own.parts[place];
    const struct kn_fabric *fabric = kn_fabrics[place];
    part->gigabits = hints->hardware.count ? hints->hardware.ports[0].gigabits : 0;
    if (!fabric->is_open)
        part->gigabits = KN_MAX(part->gigabits, hints->idle_gigabits);
    part->complaint = kn_probe_result_is_fault(result)       ? result->outcome
                      : kn_probe_result_has_idle_nic(result) ? KN_OUTCOME_PORT_DOWN
                      : *result->ignored.text                ? STALE_SETTING
                                                             : 0;
    if (!fabric->is_open)
        return;
    part->protocol = fabric->protocol;
    part->subtransports = fabric->subtransports;
    part->address_bytes = fabric->address_bytes;
    if (hints->is_demanded) {
        part->networks[part->count++] = (struct network){KN_NETWORK_OTHER, part->gigabits, 0};
        return;
    }
    for (int i = 0; i < hints->hardware.count && part->count < MOST_NETWORKS; i++) {
        const struct kn_port *port = &hints->hardware.ports[i];
        struct network network = {port->network, port->gigabits, port->subnet};
        if (!(fabric->unused_ports >> i & 1) && !find_network(part, network))
            part->networks[part->count++] = network;
    }
}

/* An address may take several NICs. */
static const char *topic_of(const struct kn_fabric *fabric, size_t offset)
{
    static char topic[24];
    snprintf(topic, sizeof topic, "%.3s%u", fabric->transport.name,
             (unsigned)(offset / KN_KVS_VALUE_BYTES));
    return topic;
}

/* A NIC that cannot be used is no loss beside one as fast that can. */
static void drop_idle_complaints(void)
{
    for (int i = 0; i < KN_FABRICS; i++)
        for (int j = 0; j < KN_FABRICS; j++)
            if (!own.parts[i].count && own.parts[j].count &&
                own.parts[j].gigabits >= own.parts[i].gigabits)
                own.parts[i].complaint = 0;
}

int kn_capabilities_publish(bool has_shm, bool has_tcp)
{
    own.has_shm = has_shm;
    own.has_tcp = has_tcp;
    drop_idle_complaints();
    for (int i = 0; i < KN_FABRICS; i++) {
        const char *address = kn_fabrics[i]->address;
        size_t bytes = own.parts[i].address_bytes;
        for (size_t at = 0; at < bytes; at += KN_KVS_VALUE_BYTES)
            KN_TRY(kn_wireup_publish(KN_SCOPE_RANK, topic_of(kn_fabrics[i], at), address + at,
                                     KN_MIN(bytes - at, KN_KVS_VALUE_BYTES)));
    }
    size_t bytes = sizeof own;
    while (bytes > 1 && !((const char *)&own)[bytes - 1])
        bytes--;
    return kn_wireup_publish(KN_SCOPE_RANK, "offer", &own, bytes);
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
    struct capabilities *capabilities = rank == kn_job.rank ? &own : kn_map_get(&others, rank);
    if (capabilities)
        return capabilities;
    capabilities = KN_NEW(struct capabilities);
    fetch(rank, "offer", capabilities, sizeof *capabilities);
    kn_map_put(&others, rank, capabilities);
    return capabilities;
}

bool kn_capabilities_has_tcp(int rank)
{
    return capabilities_of(rank)->has_tcp;
}

void *kn_capabilities_fetch_address(const struct kn_fabric *fabric, int rank)
{
    size_t bytes = capabilities_of(rank)->parts[place_of(fabric)].address_bytes;
    char *address = kn_allocate(1, bytes + 1);
    if (rank == kn_job.rank)
        return memcpy(address, fabric->address, bytes);
    for (size_t at = 0; at < bytes; at += KN_KVS_VALUE_BYTES)
        fetch(rank, topic_of(fabric, at), address + at, bytes - at);
    return address;
}

/* In gigabits, over the best network that both have; -1 if there is none. */
static int speed_between(const struct part *one, const struct part *other)
{
    int best = -1;
    if (one->protocol != other->protocol || !(one->subtransports & other->subtransports))
        return best;
    for (int i = 0; i < one->count; i++) {
        const struct network *match = find_network(other, one->networks[i]);
        int speed = match ? KN_MIN(match->gigabits, one->networks[i].gigabits) : -1;
        best = KN_MAX(best, speed);
    }
    return best;
}

const struct kn_transport *kn_capabilities_match(int rank, int other)
{
    const struct capabilities *a = capabilities_of(rank), *b = capabilities_of(other);
    if (a->has_shm && b->has_shm && kn_job_node_of(rank) == kn_job_node_of(other))
        return &kn_transport_shm;
    const struct kn_transport *best = a->has_tcp && b->has_tcp ? &kn_transport_tcp : NULL;
    for (int i = 0, fastest = -1; i < KN_FABRICS; i++) {
        int speed = speed_between(&a->parts[i], &b->parts[i]);
        if (speed > fastest) {
            fastest = speed;
            best = &kn_fabrics[i]->transport;
        }
    }
    return best;
}

uint64_t kn_capabilities_network_id(const struct kn_fabric *fabric)
{
    const struct network *network = own.parts[place_of(fabric)].networks;
    char name[80];
    snprintf(name, sizeof name, "%.3s %u %u %u %llu", fabric->transport.name, fabric->protocol,
             fabric->subtransports, network->kind, (unsigned long long)network->subnet);
    return kn_hash_text(kn_job.id, name) | 1;
}

static bool shares_complaint(int place, int rank)
{
    return capabilities_of(rank)->parts[place].complaint == own.parts[place].complaint;
}

/* Each rank looks back only as far as the last with its complaint, so a job makes about one look-up
 * for each node and complaint, and a healthy job none. */
static bool complains_first(int place)
{
    for (int local_rank = kn_job.local_rank - 1; local_rank >= 0; local_rank--)
        if (shares_complaint(place, kn_job_local_peer(local_rank)))
            return false;
    for (int node = kn_job.node - 1; node >= 0; node--)
        if (shares_complaint(place, kn_job_first_rank_of(node)))
            return false;
    return true;
}

void kn_capabilities_warn(int place, const struct kn_probe_result *result)
{
    if (!own.parts[place].complaint || !complains_first(place))
        return;
    int more = 0;
    for (int node = kn_job.node + 1; node < kn_job.nodes; node++)
        more += shares_complaint(place, kn_job_first_rank_of(node));
    char where[64] = "this node";
    if (more)
        snprintf(where, sizeof where, "this node and %d more", more);
    if (own.parts[place].complaint != STALE_SETTING)
        kn_warn("a fast network is idle on %s, because %s; to use it, %s", where, result->why.text,
                result->remedy.text);
    else
        kn_warn("ignoring %s, which leaves nothing usable on %s; unset it", result->ignored.text,
                where);
}
