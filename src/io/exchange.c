#include "io/exchange.h"

#include "coll/state.h"

/* Evenly spread, and each on a node of its own while there are enough. */
int kn_aggregator_rank(const struct kn_two_phase *two_phase, int aggregator)
{
    struct kn_comm *comm = two_phase->file->comm;
    const struct kn_hierarchy *hierarchy = kn_hierarchy_of(comm);
    struct kn_subgroup group =
        hierarchy->has_two_levels && two_phase->aggregators <= hierarchy->nodes
            ? hierarchy->leaders
            : kn_subgroup_of(comm);
    return kn_subgroup_rank(&group,
                            (int)((long)aggregator * group.ranks.size / two_phase->aggregators));
}

bool kn_two_phase_may_exchange(const struct kn_two_phase *two_phase, int rank, int aggregator)
{
    const struct kn_access_summary *summary = &two_phase->summaries[rank];
    if (!summary->bytes)
        return false;
    uint64_t first = summary->first / two_phase->chunk_bytes, count = two_phase->aggregators;
    uint64_t last = (summary->end - 1) / two_phase->chunk_bytes;
    return (aggregator + count - first % count) % count <= last - first;
}

void kn_two_phase_post(const struct kn_two_phase *two_phase, bool sending, int rank,
                       enum kn_file_tag tag, struct kn_data data,
                       void (*then)(struct kn_request *, void *), void *argument)
{
    const struct kn_envelope *envelope = KN_FILE_ENVELOPE(two_phase->file, rank, tag);
    kn_request_then(sending ? kn_post_send(envelope, &data, KN_SEND_STANDARD)
                            : kn_post_receive(envelope, &data),
                    then, argument);
}

bool kn_two_phase_note(struct kn_two_phase *two_phase, const struct kn_request *request)
{
    two_phase->error = two_phase->error ?: request->status.error;
    return request->status.error;
}

void kn_two_phase_role_done(struct kn_two_phase *two_phase)
{
    if (--two_phase->unfinished_roles == 0)
        two_phase->roles_done(two_phase);
}
