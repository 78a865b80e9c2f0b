/* Communicators of many kinds, and random calls on them. */
#pragma once

#include "model.h"

enum { MOST_AT_ONCE = 5, MOST_WORLDS = 8 };

/* One is the same at all ranks, and one is not. */
static uint64_t common, own;
static MPI_Op composition;

/* What the communicators are made from. */
static struct world origin;

static inline void set_origin(MPI_Comm comm)
{
    origin.comm = comm;
    MPI_Comm_rank(comm, &origin.rank);
    MPI_Comm_size(comm, &origin.size);
}

static struct world worlds[MOST_WORLDS];
static int world_count;

static inline struct world *add_world(const char *name, MPI_Comm comm)
{
    struct world *world = &worlds[world_count++];
    *world = (struct world){.name = name, .comm = comm};
    MPI_Comm_rank(comm, &world->rank);
    MPI_Comm_size(comm, &world->size);
    world->peers = world->size;
    return world;
}

/* It has dimensions of one and two ranks, whose neighbours coincide. */
static inline void add_grid(void)
{
    int dims[] = {1, 0, 0}, periods[] = {1, 1, random_below(&common, 2)};
    MPI_Comm comm;
    MPI_Dims_create(origin.size, 3, dims);
    MPI_Cart_create(origin.comm, 3, dims, periods, 0, &comm);
    struct world *world = add_world("a grid", comm);
    world->has_topology = true;
    world->indegree = world->outdegree = 6;
    for (int block = 0; block < 6; block++) {
        int target;
        MPI_Cart_shift(comm, block / 2, block % 2 ? -1 : 1, &world->sources[block], &target);
        world->source_blocks[block] = block ^ 1;
    }
}

/* Edges may repeat or loop, and a rank may have none. */
static inline void add_graph(void)
{
    int targets[MOST_BLOCKS], degrees[MOST_BLOCKS] = {0};
    struct world edges = {0};
    for (int edge = 0; edge < 2 * origin.size && edge < MOST_BLOCKS; edge++) {
        const int from = random_below(&common, origin.size);
        const int to = random_below(&common, origin.size);
        if (from == origin.rank)
            targets[edges.outdegree++] = to;
        if (to == origin.rank) {
            edges.sources[edges.indegree] = from;
            edges.source_blocks[edges.indegree++] = degrees[from];
        }
        degrees[from]++;
    }
    MPI_Dist_graph_create_adjacent(origin.comm, edges.indegree, edges.sources, degrees,
                                   edges.outdegree, targets, degrees, MPI_INFO_NULL, 0,
                                   &edges.comm);
    edges.name = "a graph";
    edges.rank = origin.rank;
    edges.size = edges.peers = origin.size;
    edges.has_topology = true;
    worlds[world_count++] = edges;
}

static inline void add_halves(void)
{
    const int border = 1 + random_below(&common, origin.size - 1), side = origin.rank >= border;
    MPI_Comm half, inter;
    MPI_Comm_split(origin.comm, side, 0, &half);
    MPI_Intercomm_create(half, 0, origin.comm, side ? 0 : border, 0, &inter);
    add_world("a part", half);
    struct world *world = add_world("an intercommunicator", inter);
    MPI_Comm_remote_size(inter, &world->peers);
    world->side = side;
    world->peer_side = !side;
}

/* From none to enough for every algorithm, and for several rounds of every pipeline. */
static inline int random_words(enum kind kind)
{
    const enum family family = kinds[kind].family;
    const int blocks = family == BCAST || family == REDUCTION ? 1 : origin.size;
    switch (random_below(&common, 24)) {
    case 0:
        return 0;
    case 1:
        return (24 << 10) / blocks + random_below(&common, (160 << 10) * test_scale() / blocks);
    case 2:
    case 3:
    case 4:
        return random_below(&common, (24 << 10) * test_scale() / blocks);
    default:
        return 1 + random_below(&common, 2 << random_below(&common, 9));
    }
}

static inline void choose(struct trial *trial)
{
    const struct world *world = &worlds[random_below(&common, world_count)];
    const int choices = world->has_topology ? KIND_COUNT : is_inter(world) ? Scan : Exscan + 1;
    /* Reductions have the most paths. */
    const enum kind kind = random_below(&common, 5) ? random_below(&common, choices)
                                                    : Reduce + random_below(&common, 2);
    *trial = (struct trial){.world = world, .call.kind = kind};
    trial->seed = (uint64_t)random_below(&common, 1 << 30);
    trial->call.form = random_below(&common, 2) ? BLOCKING : random_below(&common, 3);
    trial->grain = random_below(&common, 2) ? 1 : WIDEST;
    trial->words = (random_words(kind) + trial->grain - 1) / trial->grain * trial->grain;
    trial->in_place = random_below(&common, 3) == 0 && !is_inter(world);
    trial->root_side = random_below(&common, 2) && is_inter(world);
    trial->root = random_below(&common, is_member(trial) ? world->peers : world->size);
}
