/* The header's tag is the topic, and its token the body's length. After the body come the call's
 * name and site, each with its terminator. */
#include "check/packets.h"

#include "base/memory.h"
#include "debug/site.h"
#include "p2p/packet.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

struct arriving {
    struct kn_destination destination;
    int proc;
    struct kn_header header;
    _Alignas(max_align_t) char payload[];
};

static kn_check_listener *listeners[KN_TOPICS];

void kn_check_listen(enum kn_check_topic topic, kn_check_listener *listener)
{
    listeners[topic] = listener;
}

bool kn_check_reaches(int proc)
{
    return kn_checked_kinds && proc >= 0 && proc < kn_job.size;
}

static bool reaches_group(const struct kn_procs *procs)
{
    for (int rank = 0; procs->table && rank < procs->size; rank++)
        if (!kn_check_reaches(procs->table[rank]))
            return false;
    return kn_check_reaches(kn_procs_at(procs, 0)) &&
           kn_check_reaches(kn_procs_at(procs, procs->size - 1));
}

bool kn_check_reaches_all(const struct kn_comm *comm)
{
    return reaches_group(&comm->group->procs) &&
           (!comm->remote_group || reaches_group(&comm->remote_group->procs));
}

void kn_check_tell(int proc, enum kn_check_topic topic, struct kn_side side, const void *body,
                   size_t bytes)
{
    const char *call = side.call ?: "", *site = side.site ?: "";
    const size_t length = bytes + strlen(call) + strlen(site) + 2;
    char *payload = kn_reallocate(NULL, length, 1);
    stpcpy(stpcpy(mempcpy(payload, body, bytes), call) + 1, site);
    struct kn_header header = kn_header_of(KN_PACKET_CHECK, (uint32_t)bytes, length);
    header.tag = (int32_t)topic;
    kn_peer_send_copy(kn_peer_of(proc), &header, payload);
    free(payload);
}

static void deliver(struct kn_destination *destination)
{
    struct arriving *arriving = KN_CONTAINER(destination, struct arriving, destination);
    const char *call = arriving->payload + arriving->header.token, *site = strchr(call, 0) + 1;
    const struct kn_side from = {arriving->proc, *call ? kn_site_intern(call) : NULL,
                                 *site ? kn_site_intern(site) : NULL};
    listeners[arriving->header.tag](from, arriving->payload, arriving->header.token);
    free(arriving);
}

static struct kn_destination *begin_arrival(struct kn_peer *peer, const struct kn_header *header)
{
    const size_t length = kn_header_length(header);
    struct arriving *arriving = kn_allocate(1, sizeof *arriving + length);
    *arriving =
        (struct arriving){{kn_data_bytes(arriving->payload, length), deliver}, peer->proc, *header};
    return &arriving->destination;
}

static void arrive(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    struct kn_destination *destination = begin_arrival(peer, header);
    kn_data_write(&destination->data, 0, payload, destination->data.bytes);
    deliver(destination);
}

void kn_check_packets_start(void)
{
    kn_packets_register(KN_PACKET_CHECK, KN_PACKET_CHECK,
                        (struct kn_packet_handlers){arrive, begin_arrival});
}
