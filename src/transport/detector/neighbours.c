#include "transport/detector/neighbours.h"

#include "transport/detector/directory.h"
#include "transport/detector/notices.h"
#include "transport/detector/watch.h"

enum { MOST_CONNECTING = 64, MOST_SLOW = 16, WATCHES_PER_JOB = 2 };

/* A search along a row of processes for some that answer. */
struct search {
    int64_t now;
    int missing, connecting, slow;
};

/* Each death that is found adds an attempt, so a long row of dead processes is passed in
 * logarithmic time. */
static bool is_over(const struct search *search)
{
    const int width = KN_MIN(search->missing + kn_watches_recent_deaths(), MOST_CONNECTING);
    return !search->missing || search->connecting >= width || search->slow >= MOST_SLOW;
}

static enum kn_watch_state try_proc(struct search *search, int proc)
{
    const enum kn_watch_state state = kn_watch_want(proc, search->now);
    search->missing -= state == KN_WATCH_OPEN;
    search->connecting += state == KN_WATCH_CONNECTING;
    search->slow += state > KN_WATCH_CONNECTING;
    return state;
}

static bool has_failed(int rank)
{
    return kn_notice_of_failure(kn_identity_of(rank));
}

static void search_node(struct search *search, int node)
{
    int size = 0;
    while (kn_job_rank_at(node, size) >= 0)
        size++;
    for (int i = 0; i < size && !is_over(search); i++) {
        const int rank = kn_job_rank_at(node, (kn_job.local_rank + i) % size);
        if (!has_failed(rank) && try_proc(search, rank) == KN_WATCH_UNREACHED)
            return;
    }
}

static void choose_in_own_job(int64_t now)
{
    int living = 1, own_place = 0, distances = 1;
    for (int i = 0; i < kn_job.local_size; i++) {
        if (i != kn_job.local_rank && !has_failed(kn_job_local_peer(i))) {
            living++;
            own_place += i < kn_job.local_rank;
        }
    }
    while (1 << distances < kn_job.nodes)
        distances++;
    const int shares = KN_MIN(living, distances);
    for (int power = own_place % shares; power < distances; power += shares) {
        struct search search = {now, .missing = 1};
        for (int ahead = 1 << power; ahead < kn_job.nodes && !is_over(&search); ahead++)
            search_node(&search, (kn_job.node + ahead) % kn_job.nodes);
    }
}

static void choose_in_other_job(const struct kn_other_job *job, int64_t now)
{
    struct search search = {now, .missing = WATCHES_PER_JOB};
    for (int i = 0; i < job->count && !is_over(&search); i++) {
        const struct kn_other *other = job->members[(kn_job.rank + i) % job->count];
        if (other->is_needed && other->address.detector_port &&
            !kn_notices_is_over(other->address.identity))
            try_proc(&search, other->proc);
    }
}

void kn_neighbours_choose(int64_t now)
{
    if (kn_job.nodes > 1)
        choose_in_own_job(now);
    KN_LIST_FOR_EACH (link, &kn_needed_jobs)
        choose_in_other_job(KN_CONTAINER(link, struct kn_other_job, link), now);
}
