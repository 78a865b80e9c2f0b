/* A send buffer that overlaps the receive buffer. The standard forbids that, but programs do it
 * where their MPI lets them. The call then sends from a copy, which other ranks need not know. */
#pragma once

#include "coll/blocks.h"

/* One of a call's two buffers. One that is not significant has no type or no blocks. */
struct kn_buffer_blocks {
    struct kn_blocks blocks;
    int count;
    /* Optional: the rank that each block goes with. One for MPI_PROC_NULL is not touched. */
    const int *ranks;
};

struct kn_send_copy;

/* A quick test for buffers of so many elements, which errs towards true. */
KN_INLINE bool kn_may_overlap(const void *sendbuf, MPI_Count sendcount,
                              const struct kn_type *sendtype, const void *recvbuf,
                              MPI_Count recvcount, const struct kn_type *recvtype)
{
    if (!sendtype || !recvtype)
        return false;
    if (kn_unlikely(!sendtype->dense || !recvtype->dense))
        return true;
    size_t distance = (uintptr_t)sendbuf + (size_t)sendtype->true_lb - (uintptr_t)recvbuf -
                      (size_t)recvtype->true_lb;
    return distance < (size_t)recvcount * (size_t)recvtype->size ||
           -distance < (size_t)sendcount * (size_t)sendtype->size;
}

/* If the buffers overlap, sets `*copy`, and points `*sendbuf` to data that is laid out as the
 * original. A block with gaps may interleave with others, so only its first byte counts. */
int kn_send_copy_create(const struct kn_buffer_blocks *outgoing,
                        const struct kn_buffer_blocks *incoming, const void **sendbuf,
                        struct kn_send_copy **copy);

/* Frees the copy, or leaves it to `*request`, which fills it again at each start. `request` is NULL
 * for a blocking call. Returns `rc`, the call's result. */
int kn_send_copy_finish(struct kn_send_copy *copy, int rc, struct kn_request **request);

/* Returns the result of `call`, which uses the variable `sendbuf`. The two buffers are in
 * parentheses, as the members of a struct kn_buffer_blocks, and count only if `may_overlap`. */
#define KN_RETURN_WITHOUT_OVERLAP(may_overlap, outgoing, incoming, request, call)                  \
    do {                                                                                           \
        if (kn_likely(!(may_overlap)))                                                             \
            return call;                                                                           \
        struct kn_send_copy *copy = NULL;                                                          \
        const void *apart = sendbuf;                                                               \
        KN_TRY(kn_send_copy_create(KN_BUFFER_BLOCKS outgoing, KN_BUFFER_BLOCKS incoming, &apart,   \
                                   &copy));                                                        \
        sendbuf = apart;                                                                           \
        return kn_send_copy_finish(copy, call, request);                                           \
    } while (0)
#define KN_BUFFER_BLOCKS(...) (&(struct kn_buffer_blocks){.blocks = __VA_ARGS__})
