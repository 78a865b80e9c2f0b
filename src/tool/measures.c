#include "tool/measures.h"

#include <stdio.h>

#include "p2p/counters.h"
#include "transport/choice.h"
#include "transport/fabric/registration_budget.h"
#include "transport/peer.h"

static uint64_t read_posted(const struct kn_measure *measure, int element)
{
    return kn_count_queued(false);
}

static uint64_t read_unexpected(const struct kn_measure *measure, int element)
{
    return kn_count_queued(true);
}

static uint64_t read_unexpected_bytes(const struct kn_measure *measure, int element)
{
    return kn_count_unexpected_bytes();
}

static uint64_t read_sent_to_rank(const struct kn_measure *measure, int rank)
{
    struct kn_traffic sent = kn_count_sent_to(rank);
    return measure->class == MPI_T_PVAR_CLASS_COUNTER ? sent.messages : sent.bytes;
}

static uint64_t read_sent(const struct kn_measure *measure, int element)
{
    struct kn_traffic sent = kn_count_sent(measure->transport);
    return measure->class == MPI_T_PVAR_CLASS_COUNTER ? sent.messages : sent.bytes;
}

static uint64_t read_peers(const struct kn_measure *measure, int element)
{
    return kn_count_peers(measure->transport);
}

static uint64_t read_cache_hits(const struct kn_measure *measure, int element)
{
    return kn_registration_total(KN_REGISTRATION_HITS);
}

static uint64_t read_cache_misses(const struct kn_measure *measure, int element)
{
    return kn_registration_total(KN_REGISTRATION_MISSES);
}

static uint64_t read_cache_invalidations(const struct kn_measure *measure, int element)
{
    return kn_registration_total(KN_REGISTRATION_INVALIDATIONS);
}

static uint64_t read_cache_bytes(const struct kn_measure *measure, int element)
{
    return kn_registration_cached_bytes();
}

static const struct kn_measure general[] = {
    {"posted_receives", "Receives that wait for a message.", MPI_T_PVAR_CLASS_LEVEL,
     KN_CATEGORY_QUEUES, .read = read_posted},
    {"unexpected_messages", "Messages that wait for a receive.", MPI_T_PVAR_CLASS_LEVEL,
     KN_CATEGORY_QUEUES, .read = read_unexpected},
    {"unexpected_bytes", "The memory that messages take while they wait for a receive.",
     MPI_T_PVAR_CLASS_LEVEL, KN_CATEGORY_QUEUES, .read = read_unexpected_bytes},
    {"messages_sent_to_rank", "Messages sent to each rank of MPI_COMM_WORLD.",
     MPI_T_PVAR_CLASS_COUNTER, KN_CATEGORY_TRAFFIC, true, .read = read_sent_to_rank},
    {"bytes_sent_to_rank", "Bytes of messages sent to each rank of MPI_COMM_WORLD.",
     MPI_T_PVAR_CLASS_AGGREGATE, KN_CATEGORY_TRAFFIC, true, .read = read_sent_to_rank},
    {"registration_cache_hits", "Transfers whose memory was registered with the NIC already.",
     MPI_T_PVAR_CLASS_COUNTER, KN_CATEGORY_TRAFFIC, .read = read_cache_hits},
    {"registration_cache_misses", "Transfers whose memory had to be registered.",
     MPI_T_PVAR_CLASS_COUNTER, KN_CATEGORY_TRAFFIC, .read = read_cache_misses},
    {"registration_cache_invalidations", "Registrations dropped because their pages changed.",
     MPI_T_PVAR_CLASS_COUNTER, KN_CATEGORY_TRAFFIC, .read = read_cache_invalidations},
    {"registration_cache_bytes", "The memory that the cache keeps registered.",
     MPI_T_PVAR_CLASS_LEVEL, KN_CATEGORY_TRAFFIC, .read = read_cache_bytes},
};

static const struct kn_measure per_transport[] = {
    {"messages_sent", "Messages sent over", MPI_T_PVAR_CLASS_COUNTER, KN_CATEGORY_TRAFFIC,
     .read = read_sent},
    {"bytes_sent", "Bytes of messages sent over", MPI_T_PVAR_CLASS_AGGREGATE, KN_CATEGORY_TRAFFIC,
     .read = read_sent},
    {"peers", "Processes that this one has exchanged messages with over", MPI_T_PVAR_CLASS_LEVEL,
     KN_CATEGORY_TRAFFIC, .read = read_peers},
};

static struct kn_measure
    all[KN_LENGTH(general) + (KN_MOST_TRANSPORTS + 1) * KN_LENGTH(per_transport)];
static int count;

static void add_transport(const struct kn_transport *transport)
{
    for (size_t i = 0; i < KN_LENGTH(per_transport); i++) {
        struct kn_measure *measure = &all[count++];
        *measure = per_transport[i];
        measure->transport = transport;
        snprintf(measure->name, sizeof measure->name, "%.16s_%.30s", transport->name,
                 per_transport[i].name);
        snprintf(measure->description, sizeof measure->description, "%.100s the %.16s transport.",
                 per_transport[i].description, transport->name);
    }
}

int kn_measures(const struct kn_measure **list)
{
    if (!count) {
        memcpy(all, general, sizeof general);
        count = KN_LENGTH(general);
        add_transport(&kn_transport_self);
        for (int i = 0; kn_transport_candidate(i); i++)
            add_transport(kn_transport_candidate(i));
    }
    *list = all;
    return count;
}
