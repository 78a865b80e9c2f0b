#include "transport/detector/quorum.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/thread.h"
#include "transport/detector/detector.h"
#include "transport/detector/notices.h"
#include "transport/detector/probe.h"
#include "transport/tcp/connection.h"
#include "transport/tcp/silence.h"
#include "wireup/lost_node.h"
#include "wireup/mutex.h"
#include "wireup/stream.h"

enum verdict { PENDING, ANSWERS, LOST, CUT_OFF };

struct inquiry {
    int proc;
    struct kn_identity identity;
    struct kn_probed silent;
    bool was_connected;
    char host_name[KN_TCP_HOST_BYTES];
    /* The other nodes, with a process of each: first those of this job, by number. */
    int count;
    int *procs;
    struct kn_probed *nodes;
    /* When the launcher must have answered, once it has been asked. */
    _Atomic int64_t deadline;
    _Atomic enum verdict verdict;
};

static struct inquiry *current;

static void add_node(struct inquiry *inquiry, int proc)
{
    const int place = inquiry->count++;
    inquiry->procs = kn_reallocate(inquiry->procs, inquiry->count, sizeof *inquiry->procs);
    inquiry->nodes = kn_reallocate(inquiry->nodes, inquiry->count, sizeof *inquiry->nodes);
    inquiry->procs[place] = proc;
    inquiry->nodes[place] = (struct kn_probed){0};
    if (proc >= kn_job.size)
        kn_directory_look_up(proc, &inquiry->nodes[place].address);
}

/* Jobs count together only under mpiexec, which alone spawns on other nodes. */
static void list_nodes(struct inquiry *inquiry)
{
    for (int node = 0; node < kn_job.nodes; node++) {
        int local_rank = 0, rank;
        while ((rank = kn_job_rank_at(node, local_rank)) >= 0 &&
               kn_notice_of_failure(kn_identity_of(rank)))
            local_rank++;
        if (rank >= 0 && node != kn_job.node)
            add_node(inquiry, rank);
    }
    KN_LIST_FOR_EACH (link, &kn_needed_jobs) {
        const struct kn_other_job *job = KN_CONTAINER(link, struct kn_other_job, link);
        for (int i = 0; i < job->count && kn_job.is_supervised; i++) {
            const struct kn_other *other = job->members[i];
            if (other->is_needed && !kn_notices_is_over(other->address.identity))
                add_node(inquiry, other->proc);
        }
    }
}

static uint64_t hash_of(const struct kn_tcp_host *host)
{
    uint64_t halves[2];
    memcpy(halves, host->addresses.list, sizeof halves);
    return kn_hash_number(kn_hash_number(0, halves[0]), halves[1]);
}

/* Finds the addresses, and leaves out the nodes that other jobs share with an earlier entry. */
static void settle_nodes(struct inquiry *inquiry)
{
    struct kn_map seen = {0};
    int kept = 0;
    for (int i = 0; i < inquiry->count; i++) {
        struct kn_probed node = inquiry->nodes[i];
        const int proc = inquiry->procs[i];
        if (proc < kn_job.size && kn_directory_look_up(proc, &node.address) != MPI_SUCCESS)
            continue;
        const struct kn_tcp_host *host = node.address.host;
        if (proc >= kn_job.size &&
            (kn_tcp_is_own(host->addresses.list) || kn_map_get(&seen, hash_of(host))))
            continue;
        kn_map_put(&seen, hash_of(host), inquiry);
        inquiry->procs[kept] = proc;
        inquiry->nodes[kept++] = node;
    }
    inquiry->count = kept;
    kn_map_clear(&seen);
}

static bool has_lowest(const struct inquiry *inquiry)
{
    if (inquiry->proc >= kn_job.size)
        return kn_job.id < inquiry->identity.job;
    return kn_job.node < kn_job_node_of(inquiry->procs[0]) || inquiry->nodes[0].has_answered;
}

/* A stopped process whose queue of connections is full is silent too. Port 0 always refuses. */
static bool silent_node_answers(struct inquiry *inquiry)
{
    struct kn_probed ports[] = {inquiry->silent, {{inquiry->silent.address.host, 0}, false}};
    return kn_probe_nodes(ports, inquiry->was_connected ? 1 : 2, 1, 0);
}

/* The others notice a silence up to one probe and one check later. */
static void let_larger_side_ask_first(void)
{
    const int64_t end = kn_running_time() + KN_MAX(kn_tcp_silence_limit() / 6, KN_SECOND) +
                        kn_tcp_silence_check_interval();
    while (kn_running_time() < end)
        usleep(100 * 1000);
}

/* Another thread may be waiting for mpiexec, as in a spawn. That time does not count. */
static void await_turn_with_launcher(void)
{
    KN_HOLD_WIREUP();
}

static enum verdict decide(struct inquiry *inquiry)
{
    settle_nodes(inquiry);
    const int all = inquiry->count + 1;
    const int side = 1 + kn_probe_nodes(inquiry->nodes, inquiry->count, all / 2,
                                        KN_MIN(kn_tcp_silence_limit() / 20, 3 * KN_SECOND));
    if (2 * side < all && kn_job.is_supervised)
        let_larger_side_ask_first();
    if (silent_node_answers(inquiry))
        return ANSWERS;
    const bool is_larger = 2 * side > all || (2 * side == all && has_lowest(inquiry));
    if (2 * side < all && !kn_job.is_supervised)
        return CUT_OFF;
    if (!is_larger && *inquiry->host_name &&
        kn_stream_host_answers(inquiry->host_name, "0", KN_PROBE_TIME))
        return CUT_OFF;
    const int64_t patience = KN_MAX(
        KN_MIN(kn_tcp_silence_limit(), kn_setting_duration(KOINE_CONNECT_TIME)), 2 * KN_SECOND);
    await_turn_with_launcher();
    inquiry->deadline = kn_running_time() + patience;
    const enum kn_launcher_answer answer =
        kn_wireup_report_lost_node(inquiry->proc < kn_job.size ? inquiry->proc : -1, patience);
    return answer == KN_LAUNCHER_AGREES || (answer == KN_LAUNCHER_CANNOT_BE_ASKED && is_larger)
               ? LOST
               : CUT_OFF;
}

static void *run(void *argument)
{
    struct inquiry *inquiry = argument;
    inquiry->verdict = decide(inquiry);
    kn_detector_wake();
    return NULL;
}

bool kn_quorum_inquire(int proc, bool was_connected, const char *host_name)
{
    if (current)
        return false;
    current = KN_NEW(struct inquiry);
    *current = (struct inquiry){proc, .was_connected = was_connected, .deadline = KN_NEVER};
    snprintf(current->host_name, sizeof current->host_name, "%s", host_name);
    kn_directory_identity(proc, &current->identity);
    kn_directory_look_up(proc, &current->silent.address);
    list_nodes(current);
    pthread_t thread;
    if (kn_thread_start_with(&thread, run, current))
        pthread_detach(thread);
    else
        run(current);
    return true;
}

static void declare_node(const struct inquiry *inquiry)
{
    const struct kn_other *lost = kn_directory_other(inquiry->proc);
    for (int i = 0, rank; !lost && (rank = kn_job_rank_at(kn_job_node_of(inquiry->proc), i)) >= 0;
         i++)
        kn_notice_add(kn_identity_of(rank), KN_CAUSE_SILENT);
    for (int i = 0; lost && i < lost->job->count; i++) {
        const struct kn_proc_address *address = &lost->job->members[i]->address;
        if (memcmp(address->addresses, lost->address.addresses, sizeof address->addresses) == 0)
            kn_notice_add(address->identity, KN_CAUSE_SILENT);
    }
}

static _Noreturn void end_own_node(const struct inquiry *inquiry)
{
    for (int i = 0; i < kn_job.local_size; i++)
        if (i != kn_job.local_rank)
            kn_notice_add(kn_identity_of(kn_job_local_peer(i)), KN_CAUSE_CUT_OFF);
    kn_end_as_failed("this node is cut off: rank %d%s has answered nothing within "
                     "KOINE_SILENCE_TIME, and the job may go on there",
                     inquiry->identity.rank, inquiry->proc < kn_job.size ? "" : " of another job");
}

int64_t kn_quorum_advance(int64_t now)
{
    if (!current)
        return KN_NEVER;
    const enum verdict verdict = current->verdict;
    if ((verdict == CUT_OFF || (verdict == PENDING && now >= current->deadline)) &&
        !kn_notices_is_over(current->identity) && !kn_notices_job_has_finished(kn_job.id))
        end_own_node(current);
    if (verdict == PENDING)
        return now + 250 * KN_MILLISECOND;
    if (verdict == LOST)
        declare_node(current);
    free(current->procs);
    free(current->nodes);
    free(current);
    current = NULL;
    return now;
}
