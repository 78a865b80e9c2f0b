/* A binomial tree over a job's ranks, for the barrier and the reports at its end. It needs two
 * connections a rank on average, few of them between nodes, and a broadcast will often have opened
 * them. */
#pragma once

#include <stdint.h>

struct kn_binomial_node {
    int parent, children;
};

static inline struct kn_binomial_node kn_binomial_node(int rank, int size)
{
    struct kn_binomial_node node = {rank & (rank - 1), 0};
    for (int64_t step = 1; !(rank & step) && rank + step < size; step *= 2)
        node.children++;
    return node;
}

/* Each child has twice as many descendants as the one before. */
static inline int kn_binomial_child(int rank, int index)
{
    return rank + (1 << index);
}
