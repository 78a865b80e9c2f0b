/* All-to-all of short blocks across nodes, with one message from each node to each other.
 *
 * The ranks of a node take turns at its partners. Each gets its node's blocks for those partners,
 * exchanges them, and hands out what has come. Where a message would be long, the receiving node's
 * ranks are divided into lanes, and other ranks serve each. So a rank serves the pairs of a partner
 * and a lane whose number, node * lanes + lane, equals its own modulo the ranks of its node. */
#include "coll/algorithms.h"

struct pooled_call {
    const struct kn_node_ranks *table;
    int nodes, lanes;
    /* This rank's node, the ranks there, and its place among them. */
    int node, members, me;
    size_t each;
    /* Each stage reads the one before: all blocks by rank; by server, pair and receiver; for this
     * server by sender, pair and receiver; as messages out; as messages in; by receiver, pair and
     * sender; for this receiver by server, node and sender; and all by rank. */
    char *outgoing, *for_servers, *from_members, *sent, *received, *for_members, *from_servers,
        *incoming;
};

struct member_run {
    int first, count;
};

static int size_of(const struct pooled_call *call, int node)
{
    return call->table->starts[node + 1] - call->table->starts[node];
}

static struct member_run lane_of(const struct pooled_call *call, int node, int lane)
{
    const int size = size_of(call, node), first = kn_lane_member(lane, call->lanes, size);
    return (struct member_run){first, kn_lane_member(lane + 1, call->lanes, size) - first};
}

/* The receivers of what goes out for a pair, on the partner; and of what comes in, on this node. */
static struct member_run remote_receivers(const struct pooled_call *call, int pair)
{
    return lane_of(call, pair / call->lanes, pair % call->lanes);
}

static struct member_run local_receivers(const struct pooled_call *call, int pair)
{
    return lane_of(call, call->node, pair % call->lanes);
}

static bool receives_from(const struct pooled_call *call, int pair, int member)
{
    const struct member_run run = local_receivers(call, pair);
    return run.first <= member && member < run.first + run.count;
}

#define FOR_EACH_PAIR(pair, call, server)                                                          \
    for (int pair = (server); pair < (call)->nodes * (call)->lanes; pair += (call)->members)

static const int *ranks_of_partner(const struct pooled_call *call, int pair)
{
    return call->table->ranks + call->table->starts[pair / call->lanes];
}

static size_t bytes_for_server(const struct pooled_call *call, int server)
{
    size_t blocks = 0;
    FOR_EACH_PAIR (pair, call, server)
        blocks += (size_t)remote_receivers(call, pair).count;
    return blocks * call->each;
}

static size_t bytes_from_server(const struct pooled_call *call, int server, int receiver)
{
    size_t blocks = 0;
    FOR_EACH_PAIR (pair, call, server)
        blocks +=
            receives_from(call, pair, receiver) ? (size_t)size_of(call, pair / call->lanes) : 0;
    return blocks * call->each;
}

static void sort_for_servers(void *argument)
{
    const struct pooled_call *call = argument;
    char *to = call->for_servers;
    for (int server = 0; server < call->members; server++) {
        FOR_EACH_PAIR (pair, call, server) {
            const struct member_run run = remote_receivers(call, pair);
            const int *ranks = ranks_of_partner(call, pair) + run.first;
            for (int i = 0; i < run.count; i++)
                to = mempcpy(to, call->outgoing + (size_t)ranks[i] * call->each, call->each);
        }
    }
}

static void make_messages(void *argument)
{
    const struct pooled_call *call = argument;
    const size_t stride = bytes_for_server(call, call->me);
    const char *from = call->from_members;
    char *to = call->sent;
    FOR_EACH_PAIR (pair, call, call->me) {
        const size_t bytes = (size_t)remote_receivers(call, pair).count * call->each;
        for (int sender = 0; sender < call->members; sender++)
            to = mempcpy(to, from + (size_t)sender * stride, bytes);
        from += bytes;
    }
}

static void sort_for_members(void *argument)
{
    const struct pooled_call *call = argument;
    char *to = call->for_members;
    for (int member = 0; member < call->members; member++) {
        const char *message = call->received;
        FOR_EACH_PAIR (pair, call, call->me) {
            const struct member_run run = local_receivers(call, pair);
            const size_t senders = (size_t)size_of(call, pair / call->lanes),
                         stride = (size_t)run.count * call->each;
            for (size_t i = receives_from(call, pair, member) ? 0 : senders; i < senders; i++)
                to = mempcpy(to, message + i * stride + (size_t)(member - run.first) * call->each,
                             call->each);
            message += senders * stride;
        }
    }
}

static void sort_by_rank(void *argument)
{
    const struct pooled_call *call = argument;
    const char *from = call->from_servers;
    for (int server = 0; server < call->members; server++) {
        FOR_EACH_PAIR (pair, call, server) {
            const int *ranks = ranks_of_partner(call, pair);
            const int senders =
                receives_from(call, pair, call->me) ? size_of(call, pair / call->lanes) : 0;
            for (int i = 0; i < senders; i++, from += call->each)
                memcpy(call->incoming + (size_t)ranks[i] * call->each, from, call->each);
        }
    }
}

static void exchange_messages(struct kn_executor *exec, const struct kn_subgroup *group,
                              const struct pooled_call *call)
{
    struct kn_data out = {.base = call->sent}, in = {.base = call->received};
    FOR_EACH_PAIR (pair, call, call->me) {
        const int node = pair / call->lanes, senders = size_of(call, node);
        const int peer =
            ranks_of_partner(call, pair)[(call->node * call->lanes + pair % call->lanes) % senders];
        out = kn_data_bytes(out.base + out.bytes,
                            (size_t)(call->members * remote_receivers(call, pair).count) *
                                call->each);
        in = kn_data_bytes(in.base + in.bytes,
                           (size_t)(senders * local_receivers(call, pair).count) * call->each);
        if (node == call->node) {
            kn_exec_copy(exec, in, out);
        } else {
            kn_exec_send(exec, group, peer, out);
            kn_exec_receive(exec, group, peer, in);
        }
    }
    kn_exec_wait(exec);
}

static void exchange_on_node(struct kn_executor *exec, const struct kn_subgroup *node,
                             const char *out, const size_t *out_ends, char *in,
                             const size_t *in_ends)
{
    struct kn_type *byte = kn_type_named(MPI_BYTE);
    const struct kn_boundaries boundaries[] = {{.table = out_ends}, {.table = in_ends}};
    const struct kn_blocks outgoing = kn_blocks_bounded(out, &boundaries[0], 0, byte);
    const struct kn_blocks incoming = kn_blocks_bounded(in, &boundaries[1], 0, byte);
    kn_subgroup_alltoall(exec, node, &outgoing, &incoming);
}

/* Where the blocks of the two exchanges on the node end, by member. */
enum { TO_SERVERS, FROM_MEMBERS, TO_MEMBERS, FROM_SERVERS, TABLES };

static void find_ends(const struct pooled_call *call, size_t *ends[TABLES])
{
    const size_t served = bytes_for_server(call, call->me);
    for (int table = 0; table < TABLES; table++)
        ends[table][0] = 0;
    for (int member = 0; member < call->members; member++) {
        const size_t bytes[TABLES] = {bytes_for_server(call, member), served,
                                      bytes_from_server(call, call->me, member),
                                      bytes_from_server(call, member, call->me)};
        for (int table = 0; table < TABLES; table++)
            ends[table][member + 1] = ends[table][member] + bytes[table];
    }
}

/* Stages that are never needed together share their memory. */
static void allocate_stages(struct kn_executor *exec, struct pooled_call *call, size_t whole,
                            size_t served)
{
    call->outgoing = call->incoming = kn_exec_scratch(exec, whole);
    call->for_servers = call->from_servers = kn_exec_scratch(exec, whole);
    call->from_members = call->received = kn_exec_scratch(exec, served);
    call->sent = call->for_members = kn_exec_scratch(exec, served);
}

static int choose_lanes(const struct kn_hierarchy *hierarchy, size_t each)
{
    const size_t longest = (size_t)hierarchy->most_ranks * (size_t)hierarchy->most_ranks * each;
    return (int)KN_MIN(KN_DIVIDE_UP(longest, 4 * KN_LONG_MESSAGE_BYTES),
                       (size_t)hierarchy->fewest_ranks);
}

void kn_pooled_alltoall(struct kn_executor *exec, const struct kn_subgroup *group,
                        const struct kn_blocks *outgoing, const struct kn_blocks *incoming)
{
    struct kn_comm *comm = kn_subgroup_comm(group);
    const struct kn_hierarchy *hierarchy = group->hierarchy;
    const struct kn_subgroup *node = kn_subgroup_node(exec, comm);
    const int members = node->ranks.size;
    const size_t each = kn_block(incoming, 0).bytes, whole = each * (size_t)group->ranks.size;
    struct pooled_call *call =
        kn_exec_keep(exec,
                     &(struct pooled_call){kn_node_ranks_of(comm), hierarchy->nodes,
                                           choose_lanes(hierarchy, each), hierarchy->leaders.me,
                                           members, node->me, .each = each},
                     sizeof *call);
    size_t *ends[TABLES];
    for (int table = 0; table < TABLES; table++)
        ends[table] = kn_exec_scratch(exec, ((size_t)members + 1) * sizeof **ends);
    if (exec->halted)
        return;
    find_ends(call, ends);
    allocate_stages(exec, call, whole,
                    KN_MAX(ends[FROM_MEMBERS][members], ends[TO_MEMBERS][members]));
    if (exec->halted)
        return;
    kn_exec_copy(exec, kn_data_bytes(call->outgoing, whole),
                 kn_blocks_run(outgoing, 0, group->ranks.size));
    kn_exec_function(exec, sort_for_servers, call);
    exchange_on_node(exec, node, call->for_servers, ends[TO_SERVERS], call->from_members,
                     ends[FROM_MEMBERS]);
    kn_exec_function(exec, make_messages, call);
    exchange_messages(exec, group, call);
    kn_exec_function(exec, sort_for_members, call);
    exchange_on_node(exec, node, call->for_members, ends[TO_MEMBERS], call->from_servers,
                     ends[FROM_SERVERS]);
    kn_exec_function(exec, sort_by_rank, call);
    kn_exec_copy(exec, kn_blocks_run(incoming, 0, group->ranks.size),
                 kn_data_bytes(call->incoming, whole));
}
