/* What all topologies share, and the two kinds of graph. */
#include "comm/topology.h"

#include "base/error.h"
#include "base/memory.h"
#include "core_api.h"

static void destroy(struct kn_object *object)
{
    struct kn_topology *topology = (struct kn_topology *)object;
    free(topology->neighbors.sources);
    free(topology->neighbors.targets);
    free(topology->dims);
    free(topology->periods);
    free(topology->index);
    free(topology->edges);
    free(topology->source_weights);
    free(topology->target_weights);
    free(topology);
}

struct kn_topology *kn_topology_new(int kind, int indegree, int outdegree)
{
    struct kn_topology *topology = KN_NEW(struct kn_topology);
    topology->object = KN_OBJECT(KN_NO_KIND, destroy);
    topology->kind = kind;
    topology->neighbors =
        (struct kn_neighbors){indegree, outdegree, kn_allocate(indegree, sizeof(int)),
                              kn_allocate(outdegree, sizeof(int)), kind == MPI_CART};
    if (kind == MPI_DIST_GRAPH) {
        topology->source_weights = kn_allocate(indegree, sizeof(int));
        topology->target_weights = kn_allocate(outdegree, sizeof(int));
    }
    return topology;
}

void kn_topology_attach(struct kn_comm *comm, struct kn_topology *topology)
{
    comm->topology = topology;
    comm->neighbors = &topology->neighbors;
}

static const char *noun_of(int kind)
{
    return kind == MPI_CART ? "Cartesian" : kind == MPI_GRAPH ? "graph" : "distributed graph";
}

int kn_topology_check(const struct kn_comm *comm, int kind)
{
    if (!comm->topology)
        return kn_fail(MPI_ERR_TOPOLOGY, "comm has no topology, but needs a %s one", noun_of(kind));
    if (comm->topology->kind != kind)
        return kn_fail(MPI_ERR_TOPOLOGY, "comm has a %s topology, but needs a %s one",
                       noun_of(comm->topology->kind), noun_of(kind));
    return MPI_SUCCESS;
}

int kn_topo_test(struct kn_comm *comm, int *status)
{
    *status = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

/* Also the place of that node's first edge. */
static int edges_before(const int index[], int node)
{
    return node ? index[node - 1] : 0;
}

int kn_graph_check(const struct kn_comm *comm, int nnodes, const int index[], const int edges[])
{
    KN_TRY(kn_comm_check_inter("the communicator", comm, false));
    if (nnodes > comm->group->procs.size)
        return kn_fail(MPI_ERR_ARG, "nnodes is %d, but the communicator has %d ranks", nnodes,
                       comm->group->procs.size);
    for (int node = 0; node < nnodes; node++)
        if (index[node] < edges_before(index, node))
            return kn_fail(MPI_ERR_ARG, "index[%d] is %d, but must be at least %d", node,
                           index[node], edges_before(index, node));
    int nedges = edges_before(index, nnodes);
    if (nedges && !edges)
        return kn_fail(MPI_ERR_ARG, "edges is NULL, but index counts %d edges", nedges);
    for (int i = 0; i < nedges; i++)
        KN_TRY(kn_check_rank_in("edges", i, edges[i], nnodes));
    return MPI_SUCCESS;
}

struct kn_topology *kn_graph_new(int nnodes, const int index[], const int edges[], int rank)
{
    int first = edges_before(index, rank), degree = index[rank] - first;
    int nedges = edges_before(index, nnodes);
    struct kn_topology *graph = kn_topology_new(MPI_GRAPH, degree, degree);
    graph->index = kn_allocate(nnodes, sizeof(int));
    graph->edges = kn_allocate(nedges, sizeof(int));
    kn_copy_ints(graph->index, nnodes, index, nnodes);
    kn_copy_ints(graph->edges, nedges, edges, nedges);
    kn_copy_ints(graph->neighbors.sources, degree, graph->edges + first, degree);
    kn_copy_ints(graph->neighbors.targets, degree, graph->edges + first, degree);
    return graph;
}

int kn_graph_map(struct kn_comm *comm, int nnodes, const int indx[], const int edges[],
                 int *newrank)
{
    KN_TRY(kn_graph_check(comm, nnodes, indx, edges));
    *newrank = comm->base.rank < nnodes ? comm->base.rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int kn_graphdims_get(struct kn_comm *comm, int *nnodes, int *nedges)
{
    KN_TRY(kn_topology_check(comm, MPI_GRAPH));
    *nnodes = comm->group->procs.size;
    *nedges = edges_before(comm->topology->index, *nnodes);
    return MPI_SUCCESS;
}

int kn_graph_get(struct kn_comm *comm, int maxindex, int maxedges, int indx[], int edges[])
{
    int nnodes, nedges;
    KN_TRY(kn_graphdims_get(comm, &nnodes, &nedges));
    kn_copy_ints(indx, maxindex, comm->topology->index, nnodes);
    kn_copy_ints(edges, maxedges, comm->topology->edges, nedges);
    return MPI_SUCCESS;
}

int kn_graph_neighbors_count(struct kn_comm *comm, int rank, int *nneighbors)
{
    KN_TRY(kn_topology_check(comm, MPI_GRAPH));
    KN_TRY(kn_check_rank_in("rank", -1, rank, comm->group->procs.size));
    *nneighbors = comm->topology->index[rank] - edges_before(comm->topology->index, rank);
    return MPI_SUCCESS;
}

int kn_graph_neighbors(struct kn_comm *comm, int rank, int maxneighbors, int neighbors[])
{
    int degree;
    KN_TRY(kn_graph_neighbors_count(comm, rank, &degree));
    const struct kn_topology *graph = comm->topology;
    kn_copy_ints(neighbors, maxneighbors, graph->edges + edges_before(graph->index, rank), degree);
    return MPI_SUCCESS;
}

int kn_dist_graph_neighbors_count(struct kn_comm *comm, int *indegree, int *outdegree,
                                  int *weighted)
{
    KN_TRY(kn_topology_check(comm, MPI_DIST_GRAPH));
    *indegree = comm->neighbors->indegree;
    *outdegree = comm->neighbors->outdegree;
    *weighted = comm->topology->weighted;
    return MPI_SUCCESS;
}

static void copy_weights(int *to, int room, const int *from, int count)
{
    if (to && to != MPI_UNWEIGHTED && to != MPI_WEIGHTS_EMPTY)
        kn_copy_ints(to, room, from, count);
}

int kn_dist_graph_neighbors(struct kn_comm *comm, int maxindegree, int sources[],
                            int sourceweights[], int maxoutdegree, int destinations[],
                            int destweights[])
{
    KN_TRY(kn_topology_check(comm, MPI_DIST_GRAPH));
    const struct kn_topology *graph = comm->topology;
    const struct kn_neighbors *neighbors = comm->neighbors;
    kn_copy_ints(sources, maxindegree, neighbors->sources, neighbors->indegree);
    kn_copy_ints(destinations, maxoutdegree, neighbors->targets, neighbors->outdegree);
    if (graph->weighted) {
        copy_weights(sourceweights, maxindegree, graph->source_weights, neighbors->indegree);
        copy_weights(destweights, maxoutdegree, graph->target_weights, neighbors->outdegree);
    }
    return MPI_SUCCESS;
}
