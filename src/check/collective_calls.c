/* The checked collectives: what each sends to whom. */
#include "base/hash.h"
#include "base/memory.h"
#include "check/buffers.h"
#include "check/collectives.h"
#include "checked_api.h"
#include "coll/blocks.h"
#include "op/op.h"

/* One of a call's two buffers. One that is not significant has no peers. */
struct part {
    /* NULL where the buffer is not to be checked. */
    const char *name;
    struct kn_blocks blocks;
    /* It has a block for each of so many ranks: those listed, or else those from `first`. */
    int peers, first;
    const int *ranks;
};

struct description {
    struct part out, in;
    const int *root;
    const struct kn_op *op;
    /* Only the sender and the receiver of a block know its size. */
    bool is_pairwise;
    uint64_t hash_of_counts;
};

struct block {
    const void *address;
    MPI_Count count;
    struct kn_type *type;
};

static const struct part none;

static struct part with_all(const char *name, struct kn_blocks blocks, const struct kn_comm *comm)
{
    return blocks.type || blocks.types ? (struct part){name, blocks, .peers = comm->base.peers.size}
                                       : none;
}

static struct part with_root(const char *name, const void *buffer, MPI_Count count,
                             struct kn_type *type, int root)
{
    return type && root >= 0 && buffer != MPI_IN_PLACE
               ? (struct part){name, kn_blocks_same(buffer, count, type), 1, .first = root}
               : none;
}

static struct part unchecked(struct part part)
{
    part.name = NULL;
    return part;
}

static int rank_at(const struct part *part, int i)
{
    return part->ranks ? part->ranks[i] : part->first + i;
}

static struct block block_at(const struct kn_blocks *blocks, int i)
{
    struct kn_type *type = blocks->types ? blocks->types[i] : blocks->type;
    if (blocks->shape == KN_BLOCKS_EVEN)
        return (struct block){kn_displace(blocks->base, i * blocks->stride * type->extent),
                              blocks->count, type};
    const MPI_Count offset = kn_count_at(blocks->displacements, i);
    return (struct block){kn_displace(blocks->base, blocks->types ? offset : offset * type->extent),
                          kn_count_at(blocks->counts, i), type};
}

static struct kn_signature signature_at(const struct part *part, int i)
{
    const struct block block = block_at(&part->blocks, i);
    return kn_signature_of(block.type, block.count);
}

static void check_buffer(struct kn_checked_call *call, const struct part *part,
                         enum kn_buffer_access access)
{
    const struct kn_blocks *blocks = &part->blocks;
    const bool is_even = blocks->shape == KN_BLOCKS_EVEN;
    if (part->name && is_even && !part->ranks) {
        kn_buffers_add(call, part->name, blocks->base,
                       blocks->count + (part->peers - 1) * blocks->stride, blocks->type, access);
        return;
    }
    for (int i = 0; part->name && i < part->peers; i++) {
        const struct block block = block_at(blocks, i);
        if (rank_at(part, i) != MPI_PROC_NULL)
            kn_buffers_add(call, part->name, block.address, block.count, block.type, access);
    }
}

/* `opposite` is the call's other buffer: without one, the rank sends itself nothing. */
static struct kn_checked_blocks blocks_of(const struct part *part, const struct part *opposite,
                                          const struct kn_comm *comm)
{
    struct kn_checked_block *items = kn_allocate((size_t)part->peers + 1, sizeof *items);
    for (int i = 0; i < part->peers; i++) {
        const int rank = rank_at(part, i);
        const bool is_absent = rank == MPI_PROC_NULL ||
                               (!opposite->peers && !comm->remote_group && rank == comm->base.rank);
        /* A grid's neighbour may be both the lower and the upper one. */
        const int place = !part->ranks ? comm->base.rank : comm->neighbors->cartesian ? i ^ 1 : 0;
        items[i] = (struct kn_checked_block){is_absent ? -1 : kn_procs_at(&comm->base.peers, rank),
                                             place, signature_at(part, i)};
    }
    return (struct kn_checked_blocks){items, part->peers};
}

static void describe_root(struct kn_common_arguments *common, const struct kn_comm *comm, int root)
{
    if (root == MPI_PROC_NULL)
        return;
    common->root = root == MPI_ROOT ? comm->base.rank : root;
    common->root_proc =
        1 + kn_procs_at(root == MPI_ROOT ? &comm->group->procs : &comm->base.peers, common->root);
}

static struct kn_signature signature_of_all(const struct part *part)
{
    MPI_Count count = 0;
    for (int i = 0; i < part->peers; i++)
        count += kn_count_at(part->blocks.counts, i);
    return kn_signature_of(part->blocks.type, count);
}

/* Compares the block that a rank sends itself, which then stands for all that are alike. */
static void describe_own_block(struct kn_common_arguments *common, struct kn_side side,
                               const struct description *d, int rank)
{
    const struct part *part = d->in.peers ? &d->in : &d->out;
    if (!part->peers)
        return;
    const struct kn_signature own = signature_at(part, part->peers > 1 ? rank : 0);
    common->signature = part->blocks.shape == KN_BLOCKS_EVEN ? own : signature_of_all(part);
    common->has_signature = true;
    if (d->in.peers && d->out.peers) {
        const struct kn_signature sent = signature_at(&d->out, 0);
        kn_check_block(side, &sent, side, &own);
    }
}

static void check(struct kn_checked_call *call, struct kn_comm *comm, struct kn_form form,
                  struct description d)
{
    check_buffer(call, &d.out, KN_BUFFER_READ);
    check_buffer(call, &d.in, KN_BUFFER_WRITTEN);
    struct kn_common_arguments common = {.hash_of_counts = d.hash_of_counts};
    if (d.root)
        describe_root(&common, comm, *d.root);
    if (d.op)
        common.op = d.op->user.function ? -1 : d.op->object.handle;
    struct kn_checked_blocks sent = {0}, expected = {0};
    if (d.is_pairwise || comm->remote_group) {
        sent = blocks_of(&d.out, &d.in, comm);
        expected = blocks_of(&d.in, &d.out, comm);
    } else {
        describe_own_block(&common, call->side, &d, comm->base.rank);
    }
    kn_check_collective(call, comm, form.mode == KN_BLOCKING, &common, sent, expected);
}

#define CHECK(...) check(call, comm, form, (struct description){__VA_ARGS__})
#define SAME(buffer, count, type) with_all(#buffer, kn_blocks_same(buffer, count, type), comm)
#define EVEN(buffer, count, type) with_all(#buffer, kn_blocks_even(buffer, count, type), comm)
#define VARYING(buffer, counts, displacements, type)                                               \
    with_all(#buffer, kn_blocks_varying(buffer, counts, displacements, type), comm)
#define TYPED(buffer, counts, displacements, types)                                                \
    with_all(#buffer, kn_blocks_typed(buffer, counts, displacements, types), comm)
#define ROOTS(buffer, count, type) with_root(#buffer, buffer, count, type, root)

/* Defines the checked form of a collective, from its parameters before the communicator. */
#define DEFINE(name, ...)                                                                          \
    int kn_checked_##name(struct kn_checked_call *call, __typeof__(kn_##name) *core,               \
                          ##__VA_ARGS__, struct kn_comm *comm, struct kn_form form)
#define SEND const void *sendbuf, MPI_Count sendcount, struct kn_type *sendtype
#define RECEIVE void *recvbuf, MPI_Count recvcount, struct kn_type *recvtype
#define SEND_V const void *sendbuf, struct kn_counts sendcounts, struct kn_counts sdispls
#define RECEIVE_V void *recvbuf, struct kn_counts recvcounts, struct kn_counts rdispls
#define REDUCTION                                                                                  \
    const void *sendbuf, void *recvbuf, MPI_Count count, struct kn_type *datatype, struct kn_op *op

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

DEFINE(barrier)
{
    CHECK(.out = none);
    return core(comm, form);
}

DEFINE(bcast, void *buffer, MPI_Count count, struct kn_type *datatype, int root)
{
    if (kn_comm_is_root(comm, root))
        CHECK(.out = SAME(buffer, count, datatype), .root = &root);
    else
        CHECK(.in = ROOTS(buffer, count, datatype), .root = &root);
    return core(buffer, count, datatype, root, comm, form);
}

DEFINE(gather, SEND, RECEIVE, int root)
{
    CHECK(ROOTS(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), .root = &root);
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, form);
}

DEFINE(gatherv, SEND, RECEIVE_V, struct kn_type *recvtype, int root)
{
    CHECK(ROOTS(sendbuf, sendcount, sendtype), VARYING(recvbuf, recvcounts, rdispls, recvtype),
          &root, .is_pairwise = true);
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcounts, rdispls, recvtype, root, comm,
                form);
}

DEFINE(scatter, SEND, RECEIVE, int root)
{
    CHECK(EVEN(sendbuf, sendcount, sendtype), ROOTS(recvbuf, recvcount, recvtype), .root = &root);
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm, form);
}

DEFINE(scatterv, SEND_V, struct kn_type *sendtype, RECEIVE, int root)
{
    CHECK(VARYING(sendbuf, sendcounts, sdispls, sendtype), ROOTS(recvbuf, recvcount, recvtype),
          &root, .is_pairwise = true);
    return core(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcount, recvtype, root, comm,
                form);
}

DEFINE(allgather, SEND, RECEIVE)
{
    CHECK(SAME(sendbuf, sendcount, sendtype), .in = EVEN(recvbuf, recvcount, recvtype));
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, form);
}

/* Of the blocks' lengths, so that types of other sizes agree. It is 0 for an intercommunicator. */
static uint64_t hash_of_counts(struct kn_counts counts, MPI_Count unit, const struct kn_comm *comm)
{
    uint64_t hash = 0;
    for (int rank = 0; !comm->remote_group && rank < comm->base.peers.size; rank++)
        hash = kn_hash_number(hash, (uint64_t)(kn_count_at(counts, rank) * unit)) | 1;
    return hash;
}

DEFINE(allgatherv, SEND, RECEIVE_V, struct kn_type *recvtype)
{
    CHECK(SAME(sendbuf, sendcount, sendtype), VARYING(recvbuf, recvcounts, rdispls, recvtype),
          .hash_of_counts = hash_of_counts(recvcounts, recvtype->size, comm));
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm, form);
}

DEFINE(alltoall, SEND, RECEIVE)
{
    CHECK(EVEN(sendbuf, sendcount, sendtype), .in = EVEN(recvbuf, recvcount, recvtype));
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, form);
}

DEFINE(alltoallv, SEND_V, struct kn_type *sendtype, RECEIVE_V, struct kn_type *recvtype)
{
    const struct part in = VARYING(recvbuf, recvcounts, rdispls, recvtype);
    CHECK(sendtype ? VARYING(sendbuf, sendcounts, sdispls, sendtype) : unchecked(in), in,
          .is_pairwise = true);
    return core(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype,
                comm, form);
}

DEFINE(alltoallw, SEND_V, struct kn_type *const *sendtypes, RECEIVE_V,
       struct kn_type *const *recvtypes)
{
    const struct part in = TYPED(recvbuf, recvcounts, rdispls, recvtypes);
    CHECK(sendtypes ? TYPED(sendbuf, sendcounts, sdispls, sendtypes) : unchecked(in), in,
          .is_pairwise = true);
    return core(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes,
                comm, form);
}

DEFINE(reduce, REDUCTION, int root)
{
    CHECK(ROOTS(sendbuf, count, datatype),
          kn_comm_is_root(comm, root) ? SAME(recvbuf, count, datatype) : none, &root, .op = op);
    return core(sendbuf, recvbuf, count, datatype, op, root, comm, form);
}

#define INPUT (sendbuf == MPI_IN_PLACE ? none : SAME(sendbuf, count, datatype))

DEFINE(allreduce, REDUCTION)
{
    CHECK(INPUT, SAME(recvbuf, count, datatype), .op = op);
    return core(sendbuf, recvbuf, count, datatype, op, comm, form);
}

DEFINE(exscan, REDUCTION)
{
    const struct part in = SAME(recvbuf, count, datatype);
    CHECK(INPUT, comm->base.rank ? in : unchecked(in), .op = op);
    return core(sendbuf, recvbuf, count, datatype, op, comm, form);
}

/* Of a vector of `count` elements, of which this rank gets `own`. */
static void check_scattered(struct kn_checked_call *call, REDUCTION, MPI_Count own, uint64_t hash,
                            struct kn_comm *comm, struct kn_form form)
{
    kn_buffers_add(call, "recvbuf", recvbuf, sendbuf == MPI_IN_PLACE ? count : own, datatype,
                   KN_BUFFER_WRITTEN);
    CHECK(INPUT, unchecked(SAME(recvbuf, count, datatype)), .op = op, .hash_of_counts = hash);
}

DEFINE(reduce_scatter, const void *sendbuf, void *recvbuf, struct kn_counts recvcounts,
       struct kn_type *datatype, struct kn_op *op)
{
    MPI_Count total = 0;
    for (int rank = 0; rank < comm->group->procs.size; rank++)
        total += kn_count_at(recvcounts, rank);
    check_scattered(call, sendbuf, recvbuf, total, datatype, op,
                    kn_count_at(recvcounts, comm->base.rank),
                    hash_of_counts(recvcounts, datatype->size, comm), comm, form);
    return core(sendbuf, recvbuf, recvcounts, datatype, op, comm, form);
}

DEFINE(reduce_scatter_block, REDUCTION)
{
    check_scattered(call, sendbuf, recvbuf, count * comm->group->procs.size, datatype, op, count, 0,
                    comm, form);
    return core(sendbuf, recvbuf, count, datatype, op, comm, form);
}

static void check_neighbors(struct kn_checked_call *call, struct kn_comm *comm, struct kn_form form,
                            struct part out, struct part in)
{
    const struct kn_neighbors *neighbors = comm->neighbors;
    if (!neighbors)
        return;
    out.peers = neighbors->outdegree;
    out.ranks = neighbors->targets;
    in.peers = neighbors->indegree;
    in.ranks = neighbors->sources;
    CHECK(out.peers ? out : none, in.peers ? in : none, .is_pairwise = true);
}

DEFINE(neighbor_allgather, SEND, RECEIVE)
{
    check_neighbors(call, comm, form, SAME(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype));
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, form);
}

DEFINE(neighbor_allgatherv, SEND, RECEIVE_V, struct kn_type *recvtype)
{
    check_neighbors(call, comm, form, SAME(sendbuf, sendcount, sendtype),
                    VARYING(recvbuf, recvcounts, rdispls, recvtype));
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm, form);
}

DEFINE(neighbor_alltoall, SEND, RECEIVE)
{
    check_neighbors(call, comm, form, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype));
    return core(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm, form);
}

DEFINE(neighbor_alltoallv, SEND_V, struct kn_type *sendtype, RECEIVE_V, struct kn_type *recvtype)
{
    check_neighbors(call, comm, form, VARYING(sendbuf, sendcounts, sdispls, sendtype),
                    VARYING(recvbuf, recvcounts, rdispls, recvtype));
    return core(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype,
                comm, form);
}

DEFINE(neighbor_alltoallw, SEND_V, struct kn_type *const *sendtypes, RECEIVE_V,
       struct kn_type *const *recvtypes)
{
    check_neighbors(call, comm, form, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes));
    return core(sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes,
                comm, form);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
