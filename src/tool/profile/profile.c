#include "tool/profile/profile.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "comm/comm.h"
#include "core_api.h"
#include "p2p/p2p.h"
#include "tool/profile/summary.h"
#include "tool/profile/timeline.h"
#include "wireup/binomial_tree.h"
#include "wireup/wireup.h"

/* The job's spans make a file of about 100 MB, which a browser can still show. */
enum { MOST_SPANS = 1 << 20, FEWEST_SPANS_PER_RANK = 1024 };

enum { TAG = 1 };

/* What one rank tells the root. A rank of -1 ends a series. */
struct profile_item {
    int64_t rank;
    size_t bytes;
};

/* In the root, which is the first survivor. By rank, with NULL for one that told nothing. */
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

/* False if that rank has failed. */
static bool transfer(struct kn_comm *survivors, int rank, void *start, size_t bytes)
{
    struct kn_envelope envelope = {&survivors->base, KN_SUBCONTEXT_USER, rank, TAG};
    struct kn_data data = kn_data_bytes(start, bytes);
    const int rc = rank < survivors->base.rank ? kn_transmit(&envelope, &data)
                                               : kn_receive(&envelope, &data, NULL);
    kn_forget_fault();
    return rc == MPI_SUCCESS;
}

static struct kn_binomial_node node_in(const struct kn_comm *survivors)
{
    return kn_binomial_node(survivors->base.rank, survivors->base.peers.size);
}

typedef void reader(int rank, void *content, size_t bytes);

static void forward(struct kn_comm *survivors, struct profile_item item, void *content,
                    reader *read)
{
    if (survivors->base.rank > 0) {
        transfer(survivors, node_in(survivors).parent, &item, sizeof item);
        if (item.bytes)
            transfer(survivors, node_in(survivors).parent, content, item.bytes);
    } else if (item.bytes) {
        read((int)item.rank, content, item.bytes);
    }
}

/* The root reads each rank's content that is not empty. They go up the tree one at a time, so no
 * rank needs more connections, or memory for them all. */
static void collect_at_root(struct kn_comm *survivors, void *own, size_t bytes, reader *read)
{
    if (bytes)
        forward(survivors, (struct profile_item){kn_job.rank, bytes}, own, read);
    for (int i = 0; i < node_in(survivors).children; i++) {
        const int child = kn_binomial_child(survivors->base.rank, i);
        struct profile_item item;
        while (transfer(survivors, child, &item, sizeof item) && item.rank >= 0) {
            void *content = kn_allocate(1, item.bytes);
            if (transfer(survivors, child, content, item.bytes))
                forward(survivors, item, content, read);
            free(content);
        }
    }
    forward(survivors, (struct profile_item){.rank = -1}, NULL, read);
}

static void read_profile(int rank, void *content, size_t bytes)
{
    profiles[rank] = memcpy(kn_allocate(1, bytes), content, bytes);
    origin = KN_MIN(origin, profiles[rank]->start);
}

static void read_spans(int rank, void *content, size_t bytes)
{
    if (kn_timeline_is_open() && profiles[rank])
        kn_timeline_add(profiles[rank], content, bytes / sizeof(struct kn_timeline_span), origin);
}

static void report(void)
{
    int count = 0;
    for (int rank = 0; rank < kn_job.size; rank++)
        if (profiles[rank])
            profiles[count++] = profiles[rank];
    if (count)
        kn_summary_print(profiles, count);
    if (kn_timeline_is_open())
        kn_timeline_close();
    while (count)
        free(profiles[--count]);
    free(profiles);
}

static struct kn_comm *find_survivors(void)
{
    struct kn_comm *everyone = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_RUNTIME), *survivors;
    if (!kn_job.tolerates_failures)
        return everyone;
    kn_comm_shrink(everyone, &survivors);
    kn_release(everyone);
    return survivors;
}

static void prepare_root(void)
{
    profiles = kn_allocate(kn_job.size, sizeof *profiles);
    const char *path = kn_setting_text(KOINE_TIMELINE);
    if (*path && kn_job.rank > 0 && kn_timeline_open(path) != MPI_SUCCESS)
        kn_warn("%s", kn_fault());
}

void kn_profile_finish(void)
{
    struct kn_timeline_span *spans;
    size_t span_count;
    struct kn_rank_profile *own = kn_record_stop(&spans, &span_count);
    struct kn_comm *survivors = find_survivors();
    const bool is_root = survivors->base.rank == 0;
    if (is_root)
        prepare_root();
    collect_at_root(survivors, own,
                    own ? sizeof *own + own->function_count * sizeof *own->functions : 0,
                    read_profile);
    collect_at_root(survivors, spans, span_count * sizeof *spans, read_spans);
    free(own);
    free(spans);
    kn_release(survivors);
    if (is_root)
        report();
}
