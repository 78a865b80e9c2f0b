#include "p2p/job_warning.h"

#include "base/log.h"
#include "base/memory.h"
#include "node/node.h"
#include "transport/dead_paths.h"
#include "transport/peer.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

struct arriving {
    struct kn_destination destination;
    char text[];
};

void kn_warning_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    static bool has_warned;
    if (!has_warned)
        kn_warn("%.*s", (int)kn_header_length(header), (const char *)payload);
    has_warned = true;
}

static void print_whole(struct kn_destination *destination)
{
    struct kn_header header = kn_header_of(KN_PACKET_WARNING, 0, destination->data.bytes);
    kn_warning_arrived(NULL, &header, destination->data.base);
    free(destination);
}

struct kn_destination *kn_warning_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    size_t bytes = kn_header_length(header);
    struct arriving *arriving = kn_allocate(1, sizeof *arriving + bytes);
    arriving->destination =
        (struct kn_destination){kn_data_bytes(arriving->text, bytes), print_whole};
    return &arriving->destination;
}

void kn_warn_once_for_job(const char *text)
{
    const int printer = kn_first_survivor();
    /* It hears from one rank of each node at most. */
    if (kn_job.rank != printer && atomic_exchange(&kn_node->has_warned, true))
        return;
    struct kn_header header = kn_header_of(KN_PACKET_WARNING, 0, strlen(text));
    kn_peer_send_copy(kn_peer_of(printer), &header, text);
}
