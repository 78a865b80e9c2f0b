#include "tool/profile/profile.h"

#include "base/memory.h"
#include "base/settings.h"
#include "comm/comm.h"
#include "p2p/p2p.h"
#include "tool/profile/summary.h"
#include "tool/profile/timeline.h"
#include "wireup/binomial_tree.h"

/* The job's spans make a file of about 100 MB, which a browser can still show. */
enum { MOST_SPANS = 1 << 20, FEWEST_SPANS_PER_RANK = 1024 };

enum { TAG = 1 };

/* What one rank tells rank 0. A rank of -1 ends a series. */
struct profile_item {
    int64_t rank;
    size_t bytes;
};

/* In rank 0. `profiles` is by rank, with NULL for one that recorded nothing. */
static struct kn_rank_profile **profiles;
static int64_t origin = INT64_MAX;

int kn_profile_start(int64_t start)
{
    const char *path = kn_setting_text(KOINE_TIMELINE);
    if (*path && kn_job.rank == 0)
        KN_TRY(kn_timeline_open(path));
    if (*path || kn_setting_switch(KOINE_PROFILE))
        kn_record_start(start, *path ? KN_MAX(MOST_SPANS / kn_job.size, FEWEST_SPANS_PER_RANK) : 0);
    return MPI_SUCCESS;
}

static void transfer(struct kn_comm *everyone, int rank, void *start, size_t bytes)
{
    struct kn_envelope envelope = {&everyone->base, KN_SUBCONTEXT_COLLECTIVE, rank, TAG};
    struct kn_data data = kn_data_bytes(start, bytes);
    if (rank < kn_job.rank)
        kn_transmit(&envelope, &data);
    else
        kn_receive(&envelope, &data, NULL);
}

typedef void reader(int rank, void *content, size_t bytes);

static void forward(struct kn_comm *everyone, struct profile_item item, void *content, reader *read)
{
    if (kn_job.rank > 0) {
        transfer(everyone, kn_job_binomial_node().parent, &item, sizeof item);
        if (item.bytes)
            transfer(everyone, kn_job_binomial_node().parent, content, item.bytes);
    } else if (item.bytes) {
        read((int)item.rank, content, item.bytes);
    }
}

/* Rank 0 reads each rank's content that is not empty. They go up the tree one at a time, so no rank
 * needs more connections, or memory for them all. */
static void collect_at_rank_0(void *own, size_t bytes, reader *read)
{
    struct kn_comm *everyone = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_RUNTIME);
    struct kn_binomial_node node = kn_job_binomial_node();
    if (bytes)
        forward(everyone, (struct profile_item){kn_job.rank, bytes}, own, read);
    for (int i = 0; i < node.children; i++) {
        const int child = kn_job_child(i);
        struct profile_item item;
        while (transfer(everyone, child, &item, sizeof item), item.rank >= 0) {
            void *content = kn_allocate(1, item.bytes);
            transfer(everyone, child, content, item.bytes);
            forward(everyone, item, content, read);
            free(content);
        }
    }
    forward(everyone, (struct profile_item){.rank = -1}, NULL, read);
    kn_release(everyone);
}

static void read_profile(int rank, void *content, size_t bytes)
{
    profiles[rank] = memcpy(kn_allocate(1, bytes), content, bytes);
    origin = KN_MIN(origin, profiles[rank]->start);
}

static void read_spans(int rank, void *content, size_t bytes)
{
    if (kn_timeline_is_open())
        kn_timeline_add(profiles[rank], content, bytes / sizeof(struct kn_timeline_span), origin);
}

static void report(void)
{
    int count = 0;
    for (int rank = 0; rank < kn_job.size; rank++)
        if (profiles[rank])
            profiles[count++] = profiles[rank];
    kn_summary_print(profiles, count);
    if (kn_timeline_is_open())
        kn_timeline_close();
    while (count)
        free(profiles[--count]);
    free(profiles);
}

void kn_profile_finish(void)
{
    struct kn_timeline_span *spans;
    size_t span_count;
    struct kn_rank_profile *own = kn_record_stop(&spans, &span_count);
    if (kn_job.rank == 0)
        profiles = kn_allocate(kn_job.size, sizeof *profiles);
    collect_at_rank_0(own, own ? sizeof *own + own->function_count * sizeof *own->functions : 0,
                      read_profile);
    collect_at_rank_0(spans, span_count * sizeof *spans, read_spans);
    free(own);
    free(spans);
    if (kn_job.rank == 0)
        report();
}
