/* The one order in which every reduction combines. With size = leaves + pairs, where `leaves` is a
 * power of two, the first 2 * pairs ranks pair up, and each other rank is a leaf by itself. The
 * leaves then form a balanced tree. Lower ranks are always on the left. */
#pragma once

#include "base/compiler.h"

struct kn_order {
    int leaves, pairs;
};

KN_INLINE struct kn_order kn_order_of(int size)
{
    int leaves = 1 << (31 - __builtin_clz((unsigned)size));
    return (struct kn_order){leaves, size - leaves};
}

/* The same tree from the top: how many of a subtree's ranks, at least two, are on its left. */
KN_INLINE int kn_order_left(int size)
{
    const struct kn_order order = kn_order_of(size);
    return order.leaves / 2 + KN_MIN(order.pairs, order.leaves / 2);
}

/* The size of the largest subtree that begins at `rank` and has at most `most` ranks. */
KN_INLINE int kn_order_subtree_at(int size, int rank, int most)
{
    while (rank || size > most) {
        const int on_left = kn_order_left(size);
        size = rank < on_left ? on_left : size - on_left;
        rank -= rank < on_left ? 0 : on_left;
    }
    return size;
}

/* As kn_order_left(), for a prefix reduction, in which ranks pair up from the last one downwards.
 */
KN_INLINE int kn_order_left_of_prefix(int size)
{
    return size - kn_order_of(size - 1).leaves;
}

KN_INLINE int kn_order_leaf(struct kn_order order, int rank)
{
    return rank < 2 * order.pairs ? rank / 2 : rank - order.pairs;
}

/* The leaf's lowest rank; for the leaf after the last, the size. */
KN_INLINE int kn_order_rank(struct kn_order order, int leaf)
{
    return leaf + KN_MIN(leaf, order.pairs);
}
