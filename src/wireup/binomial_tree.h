/* A binomial tree over a job's ranks, for the barrier and the reports at its end. It needs two
 * connections a rank on average, few of them between nodes, and a broadcast will often have opened
 * them. */
#pragma once

#include "wireup/wireup.h"

struct kn_binomial_node {
    int parent, children;
};

static inline struct kn_binomial_node kn_job_binomial_node(void)
{
    const int rank = kn_job.rank;
    struct kn_binomial_node node = {rank & (rank - 1), 0};
    for (int64_t step = 1; !(rank & step) && rank + step < kn_job.size; step *= 2)
        node.children++;
    return node;
}

/* Each child has twice as many descendants as the one before. */
static inline int kn_job_child(int index)
{
    return kn_job.rank + (1 << index);
}
