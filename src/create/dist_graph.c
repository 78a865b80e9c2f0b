/* Distributed graphs. A process talks only to the ends of the edges that it names. */
#include <limits.h>

#include "base/error.h"
#include "base/memory.h"
#include "coll/state.h"
#include "comm/topology.h"
#include "core_api.h"
#include "create/create.h"
#include "object/error_class.h"
#include "p2p/p2p.h"

/* One end of an edge, as its `owner` has to hear of it. */
struct end {
    int owner, neighbor, weight, outgoing;
    /* Who named the edge, and as which. Both ends list their edges in this order, so that the
     * neighbourhood collectives pair up repeated edges. */
    int author, serial;
};

struct ends {
    struct end *list;
    size_t count, capacity;
};

static int check_ranks(const char *name, const int ranks[], int count, const struct kn_comm *comm)
{
    if (count && !ranks)
        return kn_fail(MPI_ERR_ARG, "%s is NULL, but there are %d edges", name, count);
    for (int i = 0; i < count; i++)
        KN_TRY(kn_check_rank_in(name, i, ranks[i], comm->group->procs.size));
    return MPI_SUCCESS;
}

static int check_weights(const char *name, const int weights[], int count)
{
    if (weights == MPI_UNWEIGHTED)
        return MPI_SUCCESS;
    if (count && (!weights || weights == MPI_WEIGHTS_EMPTY))
        return kn_fail(MPI_ERR_ARG, "%s is %s, but there are %d edges", name,
                       weights ? "MPI_WEIGHTS_EMPTY" : "NULL", count);
    for (int i = 0; i < count; i++)
        if (weights[i] < 0)
            return kn_fail(MPI_ERR_ARG, "%s[%d] is %d, but must not be negative", name, i,
                           weights[i]);
    return MPI_SUCCESS;
}

static int start_graph(struct kn_comm *comm_old, struct kn_info *info, struct kn_comm **comm)
{
    KN_TRY(kn_comm_from_own_group(comm_old, kn_retain(comm_old->group), comm));
    return kn_comm_set_info(*comm, info);
}

int kn_dist_graph_create_adjacent(struct kn_comm *comm_old, int indegree, const int sources[],
                                  const int sourceweights[], int outdegree,
                                  const int destinations[], const int destweights[],
                                  struct kn_info *info, int reorder,
                                  struct kn_comm **comm_dist_graph)
{
    KN_TRY(kn_comm_check_inter("comm_old", comm_old, false));
    KN_TRY(check_ranks("sources", sources, indegree, comm_old));
    KN_TRY(check_ranks("destinations", destinations, outdegree, comm_old));
    KN_TRY(check_weights("sourceweights", sourceweights, indegree));
    KN_TRY(check_weights("destweights", destweights, outdegree));
    bool weighted = sourceweights != MPI_UNWEIGHTED;
    if (weighted != (destweights != MPI_UNWEIGHTED))
        return kn_fail(MPI_ERR_ARG, "only one of sourceweights and destweights is MPI_UNWEIGHTED");
    KN_TRY(start_graph(comm_old, info, comm_dist_graph));

    struct kn_topology *graph = kn_topology_new(MPI_DIST_GRAPH, indegree, outdegree);
    kn_copy_ints(graph->neighbors.sources, indegree, sources, indegree);
    kn_copy_ints(graph->neighbors.targets, outdegree, destinations, outdegree);
    graph->weighted = weighted;
    if (weighted) {
        kn_copy_ints(graph->source_weights, indegree, sourceweights, indegree);
        kn_copy_ints(graph->target_weights, outdegree, destweights, outdegree);
    }
    kn_topology_attach(*comm_dist_graph, graph);
    return MPI_SUCCESS;
}

static struct end *extend(struct ends *ends, size_t count)
{
    ends->count += count;
    if (ends->count > ends->capacity) {
        ends->capacity = 2 * ends->count;
        ends->list = kn_reallocate(ends->list, ends->capacity, sizeof *ends->list);
    }
    return ends->list + ends->count - count;
}

static int compare_ends(const void *left, const void *right)
{
    const struct end *a = left, *b = right;
    if (a->owner != b->owner)
        return a->owner - b->owner;
    return a->author != b->author ? a->author - b->author : a->serial - b->serial;
}

static void sort_ends(struct ends *ends)
{
    if (ends->count)
        qsort(ends->list, ends->count, sizeof *ends->list, compare_ends);
}

struct exchange {
    struct kn_envelope envelope;
    struct kn_request **sends;
    size_t send_count;
    int error;
};

static void keep_error(struct exchange *exchange, int error)
{
    exchange->error = exchange->error ?: kn_error_capture(error);
}

/* One synchronous message to each owner. */
static void send_ends(struct exchange *exchange, const struct ends *ends)
{
    exchange->sends = kn_allocate(ends->count, sizeof(struct kn_request *));
    for (size_t first = 0, next = 0; first < ends->count; first = next) {
        struct kn_envelope to = exchange->envelope;
        to.rank = ends->list[first].owner;
        while (next < ends->count && ends->list[next].owner == to.rank)
            next++;
        struct kn_data data =
            kn_data_bytes(ends->list + first, (next - first) * sizeof(struct end));
        exchange->sends[exchange->send_count++] = kn_post_send(&to, &data, KN_SEND_SYNCHRONOUS);
    }
}

static void receive_ends(struct exchange *exchange, const struct kn_status *status,
                         struct ends *ends)
{
    struct kn_envelope from = exchange->envelope;
    from.rank = status->source;
    struct kn_data data =
        kn_data_bytes(extend(ends, status->bytes / sizeof(struct end)), status->bytes);
    keep_error(exchange, kn_receive(&from, &data, NULL));
}

/* Receives until the request is complete, and ends it. After a fault a send's receiver may have
 * left, and the barrier fails by itself. */
static void receive_until(struct exchange *exchange, struct kn_request *request, struct ends *mine)
{
    const struct kn_comm_base *comm = exchange->envelope.comm;
    for (bool arrived = true; arrived;) {
        struct kn_status status;
        KN_WAIT_UNTIL((arrived = !kn_comm_fault(comm) && kn_peek(&exchange->envelope, &status)) ||
                      request->phase == KN_REQUEST_COMPLETE || kn_comm_fault(comm));
        if (arrived)
            receive_ends(exchange, &status, mine);
    }
    if (kn_comm_fault(comm))
        keep_error(exchange, kn_fail_for_comm(comm));
    if (request->phase != KN_REQUEST_COMPLETE && kn_request_is_send(request))
        kn_cancel(&request);
    keep_error(exchange, kn_request_finish(request, NULL));
}

/* Nobody knows how many messages to expect. Each process enters a nonblocking barrier once its own
 * have been received, so when that completes, none is on its way.
 *
 * This runs on the old communicator, since after a fault some may lack the new one. The tag has the
 * barrier's number, and is negative, unlike those of MPI_Comm_create_group. */
static int exchange_ends(struct kn_comm *comm, const struct ends *named, struct ends *mine)
{
    KN_HOLD(kn_endpoint_of(&comm->base));
    const int tag = INT_MIN + (int)kn_serial_tag(kn_coll_state(comm)->scheduled_calls);
    struct exchange exchange = {
        .envelope = {&comm->base, KN_SUBCONTEXT_SETUP, MPI_ANY_SOURCE, tag}};
    send_ends(&exchange, named);
    for (size_t i = 0; i < exchange.send_count; i++)
        receive_until(&exchange, exchange.sends[i], mine);
    free(exchange.sends);
    struct kn_request *barrier;
    KN_TRY(kn_barrier(comm, (struct kn_form){KN_NONBLOCKING, .request = &barrier}));
    receive_until(&exchange, barrier, mine);
    return exchange.error;
}

static struct kn_topology *graph_of(struct ends *ends, bool weighted)
{
    sort_ends(ends);
    int outdegree = 0;
    for (size_t i = 0; i < ends->count; i++)
        outdegree += ends->list[i].outgoing;
    struct kn_topology *graph =
        kn_topology_new(MPI_DIST_GRAPH, (int)(ends->count - outdegree), outdegree);
    graph->weighted = weighted;
    int filled[2] = {0, 0};
    for (size_t i = 0; i < ends->count; i++) {
        const struct end *end = &ends->list[i];
        int place = filled[end->outgoing]++;
        (end->outgoing ? graph->neighbors.targets : graph->neighbors.sources)[place] =
            end->neighbor;
        (end->outgoing ? graph->target_weights : graph->source_weights)[place] = end->weight;
    }
    return graph;
}

static int count_edges(int n, const int degrees[], int *count)
{
    *count = 0;
    for (int i = 0; i < n; i++)
        if (degrees[i] < 0 || __builtin_add_overflow(*count, degrees[i], count))
            return kn_fail(MPI_ERR_ARG, "degrees[%d] is %d, %s", i, degrees[i],
                           degrees[i] < 0 ? "but must not be negative"
                                          : "which makes more edges than an int can count");
    return MPI_SUCCESS;
}

int kn_dist_graph_create(struct kn_comm *comm_old, int n, const int sources[], const int degrees[],
                         const int destinations[], const int weights[], struct kn_info *info,
                         int reorder, struct kn_comm **comm_dist_graph)
{
    int edges;
    KN_TRY(kn_comm_check_inter("comm_old", comm_old, false));
    KN_TRY(count_edges(n, degrees, &edges));
    KN_TRY(check_ranks("sources", sources, n, comm_old));
    KN_TRY(check_ranks("destinations", destinations, edges, comm_old));
    KN_TRY(check_weights("weights", weights, edges));
    struct kn_comm *comm;
    KN_TRY(start_graph(comm_old, info, &comm));

    bool weighted = weights != MPI_UNWEIGHTED;
    struct ends named = {0}, mine = {0};
    for (int i = 0, edge = 0, me = comm->base.rank; i < n; i++)
        for (int last = edge + degrees[i]; edge < last; edge++) {
            int weight = weighted ? weights[edge] : 0;
            struct end *pair = extend(&named, 2);
            pair[0] = (struct end){sources[i], destinations[edge], weight, true, me, edge};
            pair[1] = (struct end){destinations[edge], sources[i], weight, false, me, edge};
        }
    sort_ends(&named);
    int rc = exchange_ends(comm_old, &named, &mine);
    if (rc == MPI_SUCCESS) {
        kn_topology_attach(comm, graph_of(&mine, weighted));
        *comm_dist_graph = kn_retain(comm);
    }
    kn_release(comm);
    free(named.list);
    free(mine.list);
    return rc;
}
