/* Ranks that go round the nodes in blocks of equal size (block, cyclic and plane placements) take
 * constant space. Any other placement is a list of runs of ranks. */
#include "wireup/placement.h"

#include "base/map.h"
#include "base/memory.h"

struct run {
    int first_rank, count, node, first_local_rank;
};

static struct run *runs;
static int run_count, described;
/* From a label to its node's number, plus one. */
static struct kn_map numbers;
/* The length of every run, when `runs` is not needed. */
static int block_ranks;
static int *local_peers;

void kn_placement_add(uint64_t label, int count)
{
    count = KN_MIN(count, kn_job.size - described);
    if (count <= 0)
        return;
    if (!kn_map_get(&numbers, label))
        kn_map_put(&numbers, label, (void *)(numbers.count + 1));
    int node = (int)(uintptr_t)kn_map_get(&numbers, label) - 1;
    if (!run_count || runs[run_count - 1].node != node) {
        if ((run_count & (run_count - 1)) == 0)
            runs = kn_reallocate(runs, 2 * (size_t)run_count, sizeof *runs);
        runs[run_count++] = (struct run){.first_rank = described, .node = node};
    }
    runs[run_count - 1].count += count;
    described += count;
}

int kn_placement_size(void)
{
    return described;
}

int kn_placement_nodes(void)
{
    return (int)numbers.count;
}

void kn_placement_clear(void)
{
    free(runs);
    runs = NULL;
    run_count = described = 0;
    kn_map_clear(&numbers);
}

static bool is_block_cyclic(void)
{
    for (int i = 0; i < run_count; i++)
        if (runs[i].node != i % kn_job.nodes || runs[i].first_rank != (int64_t)i * runs[0].count)
            return false;
    return runs[run_count - 1].count <= runs[0].count;
}

static const struct run *run_of(int rank)
{
    int low = 0, high = run_count - 1;
    while (low < high) {
        int middle = high - (high - low) / 2;
        if (runs[middle].first_rank <= rank)
            low = middle;
        else
            high = middle - 1;
    }
    return &runs[low];
}

static void number_local_ranks(void)
{
    int *sizes = kn_allocate(kn_job.nodes, sizeof *sizes);
    for (struct run *run = runs; run < runs + run_count; run++) {
        run->first_local_rank = sizes[run->node];
        sizes[run->node] += run->count;
    }
    kn_job.local_size = sizes[kn_job.node];
    free(sizes);

    local_peers = kn_reallocate(local_peers, kn_job.local_size, sizeof *local_peers);
    for (const struct run *run = runs; run < runs + run_count; run++)
        for (int i = 0; run->node == kn_job.node && i < run->count; i++)
            local_peers[run->first_local_rank + i] = run->first_rank + i;
}

void kn_placement_settle(void)
{
    kn_job.nodes = kn_placement_nodes();
    kn_map_clear(&numbers);
    kn_job.node = run_of(kn_job.rank)->node;
    number_local_ranks();
    block_ranks = is_block_cyclic() ? runs[0].count : 0;
    if (block_ranks)
        kn_placement_clear();
    kn_job.local_rank = kn_job_local_rank_of(kn_job.rank);
}

int kn_job_node_of(int rank)
{
    return block_ranks ? rank / block_ranks % kn_job.nodes : run_of(rank)->node;
}

int kn_job_local_rank_of(int rank)
{
    if (block_ranks)
        return rank / block_ranks / kn_job.nodes * block_ranks + rank % block_ranks;
    const struct run *run = run_of(rank);
    return run->first_local_rank + (rank - run->first_rank);
}

int kn_job_local_peer(int local_rank)
{
    return local_peers[local_rank];
}

int kn_job_first_rank_of(int node)
{
    if (block_ranks)
        return node * block_ranks;
    /* Each lower node has a run before this node's first. */
    const struct run *run = &runs[node];
    while (run->node != node)
        run++;
    return run->first_rank;
}

int kn_job_rank_at(int node, int local_rank)
{
    if (block_ranks) {
        const int64_t block = (int64_t)(local_rank / block_ranks) * kn_job.nodes + node;
        const int64_t rank = block * block_ranks + local_rank % block_ranks;
        return rank < kn_job.size ? (int)rank : -1;
    }
    for (const struct run *run = &runs[node]; run < runs + run_count; run++)
        if (run->node == node && local_rank < run->first_local_rank + run->count)
            return run->first_rank + (local_rank - run->first_local_rank);
    return -1;
}
