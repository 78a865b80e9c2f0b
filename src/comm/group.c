/* How a group is kept, and what can be asked of it. */
#include "comm/group.h"

#include <assert.h>

#include "base/error.h"
#include "base/memory.h"
#include "core_api.h"
#include "transport/foreign.h"

static struct kn_group empty = {.object.kind = KN_GROUP, .procs.stride = 1, .rank = MPI_UNDEFINED};

KN_AT_LOAD void predefine_empty_group(void)
{
    kn_object_predefine(&empty.object, MPI_GROUP_EMPTY);
}

static void destroy(struct kn_object *object)
{
    struct kn_group *group = (struct kn_group *)object;
    kn_release(group->session);
    free(group->procs.table);
    free(group->ranks_by_proc);
    free(group);
}

static struct kn_procs compact(struct kn_procs procs)
{
    int *table = procs.table;
    int stride = procs.size > 1 ? table[1] - table[0] : 1;
    for (int rank = 2; rank < procs.size; rank++)
        if (table[rank] - table[rank - 1] != stride)
            return (struct kn_procs){.size = procs.size,
                                     .table = kn_reallocate(table, procs.size, sizeof *table)};
    procs = (struct kn_procs){.size = procs.size, .first = table[0], .stride = stride};
    free(table);
    return procs;
}

static int search_unsorted(const struct kn_procs *procs, int proc)
{
    if (!procs->table) {
        assert(procs->stride);
        int distance = proc - procs->first, rank = distance / procs->stride;
        return distance % procs->stride || rank < 0 || rank >= procs->size ? MPI_UNDEFINED : rank;
    }
    for (int rank = 0; rank < procs->size; rank++)
        if (procs->table[rank] == proc)
            return rank;
    return MPI_UNDEFINED;
}

static bool spans_jobs(const struct kn_procs *procs)
{
    if (!procs->table)
        return KN_MAX(procs->first, kn_procs_at(procs, procs->size - 1)) >= kn_job.size;
    for (int rank = 0; rank < procs->size; rank++)
        if (procs->table[rank] >= kn_job.size)
            return true;
    return false;
}

struct kn_group *kn_group_new(struct kn_procs procs, struct kn_session *session)
{
    if (!procs.size) {
        free(procs.table);
        return kn_retain(&empty);
    }
    struct kn_group *group = KN_NEW(struct kn_group);
    group->object = KN_OBJECT(KN_GROUP, destroy);
    group->procs = procs.table ? compact(procs) : procs;
    group->rank = search_unsorted(&group->procs, kn_job.rank);
    group->spans_jobs = spans_jobs(&group->procs);
    group->session = kn_retain(session);
    return group;
}

struct kn_group *kn_group_select(const struct kn_group *group, int *ranks, int count)
{
    for (int i = 0; i < count; i++)
        ranks[i] = kn_procs_at(&group->procs, ranks[i]);
    return kn_group_new((struct kn_procs){.size = count, .table = ranks}, group->session);
}

struct kn_group *kn_group_pair(int other)
{
    bool goes_first = kn_identity_precedes(kn_identity_of(kn_job.rank), kn_identity_of(other));
    int first = goes_first ? kn_job.rank : other, second = goes_first ? other : kn_job.rank;
    return kn_group_new((struct kn_procs){2, first, second - first, NULL}, NULL);
}

struct kn_group *kn_group_prefix(struct kn_group *group, int count)
{
    if (count == group->procs.size)
        return kn_retain(group);
    int *ranks = kn_allocate(count, sizeof *ranks);
    for (int rank = 0; rank < count; rank++)
        ranks[rank] = rank;
    return kn_group_select(group, ranks, count);
}

static int compare_by_proc(const void *left, const void *right, void *table)
{
    return ((int *)table)[*(const int *)left] - ((int *)table)[*(const int *)right];
}

/* Queries take no lock, so two threads may sort at once. */
static const int *sort_ranks(struct kn_group *group)
{
    int *ranks = kn_allocate(group->procs.size, sizeof *ranks), *earlier = NULL;
    for (int rank = 0; rank < group->procs.size; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, group->procs.size, sizeof *ranks, compare_by_proc, group->procs.table);
    if (atomic_compare_exchange_strong(&group->ranks_by_proc, &earlier, ranks))
        return ranks;
    free(ranks);
    return earlier;
}

int kn_group_find(struct kn_group *group, int proc)
{
    int size = group->procs.size, *table = group->procs.table;
    if (!table)
        return search_unsorted(&group->procs, proc);
    const int *ranks = group->ranks_by_proc ?: sort_ranks(group);
    for (int low = 0, high = size; low < high;) {
        int middle = low + (high - low) / 2, rank = ranks[middle];
        if (table[rank] == proc)
            return rank;
        if (table[rank] < proc)
            low = middle + 1;
        else
            high = middle;
    }
    return MPI_UNDEFINED;
}

int kn_group_first_rank(const struct kn_group *group, bool is_in, struct kn_group *other)
{
    for (int rank = 0; rank < group->procs.size; rank++)
        if ((kn_group_find(other, kn_procs_at(&group->procs, rank)) != MPI_UNDEFINED) == is_in)
            return rank;
    return MPI_UNDEFINED;
}

int kn_check_rank_in(const char *name, int index, int rank, int size)
{
    if (rank >= 0 && rank < size)
        return MPI_SUCCESS;
    if (index < 0)
        kn_describe_fault("%s is %d", name, rank);
    else
        kn_describe_fault("%s[%d] is %d", name, index, rank);
    if (!size)
        return kn_fail(MPI_ERR_RANK, "%s, but the group is empty", kn_fault());
    return kn_fail(MPI_ERR_RANK, "%s, but the ranks are 0 to %d", kn_fault(), size - 1);
}

int kn_group_size(struct kn_group *group, int *size)
{
    *size = group->procs.size;
    return MPI_SUCCESS;
}

int kn_group_rank(struct kn_group *group, int *rank)
{
    *rank = group->rank;
    return MPI_SUCCESS;
}

int kn_group_translate_ranks(struct kn_group *group1, int n, const int ranks1[],
                             struct kn_group *group2, int ranks2[])
{
    for (int i = 0; i < n; i++)
        if (ranks1[i] != MPI_PROC_NULL)
            KN_TRY(kn_check_rank_in("ranks1", i, ranks1[i], group1->procs.size));
    for (int i = 0; i < n; i++)
        ranks2[i] = ranks1[i] == MPI_PROC_NULL
                        ? MPI_PROC_NULL
                        : kn_group_find(group2, kn_procs_at(&group1->procs, ranks1[i]));
    return MPI_SUCCESS;
}

static bool same_order(const struct kn_procs *left, const struct kn_procs *right)
{
    /* Two ranks settle it for lists that are evenly spaced. */
    int telling = left->table || right->table ? left->size : KN_MIN(left->size, 2);
    for (int rank = 0; rank < telling; rank++)
        if (kn_procs_at(left, rank) != kn_procs_at(right, rank))
            return false;
    return true;
}

int kn_group_compare(struct kn_group *group1, struct kn_group *group2, int *result)
{
    *result = MPI_UNEQUAL;
    if (group1->procs.size != group2->procs.size)
        return MPI_SUCCESS;
    if (same_order(&group1->procs, &group2->procs))
        *result = MPI_IDENT;
    else if (kn_group_first_rank(group1, false, group2) == MPI_UNDEFINED)
        *result = MPI_SIMILAR;
    return MPI_SUCCESS;
}

int kn_group_free(struct kn_group **group)
{
    kn_release(*group);
    *group = NULL;
    return MPI_SUCCESS;
}
