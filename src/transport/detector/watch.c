#include "transport/detector/watch.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/choice.h"
#include "transport/detector/channel.h"
#include "transport/detector/directory.h"
#include "transport/detector/local_jobs.h"
#include "transport/detector/quorum.h"
#include "transport/failure.h"
#include "transport/tcp/silence.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/stream.h"

/* After this long the next address is tried too, and the watch counts as slow. */
#define PROMPT_TIME (250 * KN_MILLISECOND)
/* How long an attempt may take to connect. It allows for one lost packet. */
#define ATTEMPT_TIME (3 * KN_SECOND / 2)
/* A listener that closes this many connections in a row, and for a second, is another process's. */
enum { MOST_RESETS = 8 };

struct watch {
    struct kn_link link;
    int proc;
    struct kn_identity identity;
    /* `host` is NULL for a rank of this node. */
    struct kn_detector_address address;
    bool is_wanted, is_doubted, has_opened;
    /* What a transport has reported. */
    char *suspicion;
    /* NULL unless it is open. */
    struct kn_channel *channel;
    char host_name[KN_TCP_HOST_BYTES];
    /* When it began to connect, when the node last accepted, and when it first refused, or 0. */
    int64_t began, heard_at, refused_at;
    /* A round tries each address once; `started` counts those of this one. */
    int rounds, resets, started;
    /* When the latest attempt began; or before the first of a round, when that is due. */
    int64_t attempted_at;
    /* The only address of this round, if one is proven. */
    struct in6_addr *proven;
    struct kn_channel *attempts[];
};

static struct kn_list watches;
static struct kn_map by_proc;
/* From a host to the address at which a handshake has worked. A refusal there is the node's own. */
static struct kn_map proven_addresses;
static int recent_deaths;

static struct watch *watch_of(struct kn_link *link)
{
    return KN_CONTAINER(link, struct watch, link);
}

static void end_round(struct watch *watch)
{
    while (watch->started)
        kn_channel_release(watch->attempts[--watch->started]);
}

static void begin_connecting(struct watch *watch, int64_t now)
{
    end_round(watch);
    kn_channel_release(watch->channel);
    watch->channel = NULL;
    watch->began = watch->heard_at = now;
    watch->attempted_at = watch->refused_at = watch->rounds = watch->resets = 0;
}

static struct watch *find_or_create(int proc)
{
    struct watch *watch = kn_map_get(&by_proc, proc);
    if (watch)
        return watch;
    struct kn_detector_address address = {0};
    if ((proc >= kn_job.size || kn_job_node_of(proc) != kn_job.node) &&
        kn_directory_look_up(proc, &address) != MPI_SUCCESS)
        kn_end_as_failed("the address of rank %d cannot be had: %s", proc, kn_fault());
    const size_t addresses = address.host ? address.host->usable : 0;
    watch = kn_allocate(1, sizeof *watch + addresses * sizeof(struct kn_channel *));
    *watch = (struct watch){.proc = proc, .address = address};
    kn_directory_identity(proc, &watch->identity);
    begin_connecting(watch, kn_running_time());
    kn_list_append(&watches, &watch->link);
    kn_map_put(&by_proc, proc, watch);
    return watch;
}

static void destroy(struct watch *watch)
{
    /* The transport waits for this. It is no news for others. */
    if (watch->suspicion && !kn_notice_of_failure(watch->identity))
        kn_proc_declare_failed(watch->proc, watch->suspicion);
    /* A notice declares only a process that is still needed. */
    else if (watch->suspicion)
        kn_notices_declare_proc(watch->proc);
    begin_connecting(watch, 0);
    kn_list_remove(&watches, &watch->link);
    kn_map_remove(&by_proc, watch->proc);
    free(watch->suspicion);
    free(watch);
}

/* The attempt that has connected and awaits the process's answer, or NULL. */
static struct kn_channel *accepted_attempt(const struct watch *watch)
{
    for (int i = 0; i < watch->started; i++)
        if (watch->attempts[i]->fd >= 0 && watch->attempts[i]->is_connected)
            return watch->attempts[i];
    return NULL;
}

enum kn_watch_state kn_watch_want(int proc, int64_t now)
{
    struct watch *watch = find_or_create(proc);
    watch->is_wanted = true;
    if (watch->channel)
        return KN_WATCH_OPEN;
    if (now < watch->began + PROMPT_TIME)
        return KN_WATCH_CONNECTING;
    return accepted_attempt(watch) || watch->refused_at || watch->resets ? KN_WATCH_UNANSWERED
                                                                         : KN_WATCH_UNREACHED;
}

void kn_watch_doubt(struct kn_identity identity)
{
    const int proc = kn_directory_needed_proc(identity);
    if (proc >= 0 && !kn_notices_is_over(identity))
        find_or_create(proc)->is_doubted = true;
}

void kn_watch_suspect(int proc, const char *text)
{
    const struct kn_other *other = kn_directory_other(proc);
    if (proc >= kn_job.size && !(other && other->address.detector_port)) {
        kn_proc_declare_failed(proc, text);
        return;
    }
    struct watch *watch = find_or_create(proc);
    if (watch->suspicion)
        return;
    watch->suspicion = kn_copy_string(text);
    if (!watch->channel)
        return;
    /* Only a new answer shows that the process can be reached. A silence goes on counting. */
    const int64_t now = kn_running_time(), quiet = kn_tcp_quiet_time(watch->channel->fd);
    begin_connecting(watch, now);
    watch->heard_at = now - quiet;
}

/* Both processes live, and one must go. Where both see that, the lower acts first. A node that has
 * lost its path to two others is taken to be the one at fault. */
static int64_t accuse_when_due(struct watch *watch, int64_t now)
{
    const bool is_lower = kn_identity_precedes(kn_identity_of(kn_job.rank), watch->identity);
    const int64_t due =
        watch->heard_at + (is_lower ? 1 : 3) * (kn_transports_closing ? 5 : 1) * KN_SECOND;
    if (now < due)
        return due;
    const int node = watch->proc < kn_job.size ? kn_job_node_of(watch->proc) : 0;
    const uint64_t accused = kn_identity_hash((struct kn_identity){watch->identity.job, node}) | 1;
    uint64_t earlier = 0;
    if (!atomic_compare_exchange_strong(&kn_detector_shared->accused, &earlier, accused) &&
        earlier != accused)
        kn_end_as_failed("this node has lost its paths to several others: %s", watch->suspicion);
    kn_warn("%s. It still runs, and is ended so that the job can go on", watch->suspicion);
    kn_notice_add(watch->identity, KN_CAUSE_UNREACHABLE);
    return now;
}

static struct in6_addr *address_at(const struct watch *watch, int turn)
{
    return watch->proven ?: &watch->address.host->addresses.list[turn];
}

/* The watch goes on trying meanwhile. */
static void report_silence(struct watch *watch, bool was_connected, int64_t now)
{
    if (!kn_quorum_inquire(watch->proc, was_connected, watch->host_name))
        return;
    kn_map_remove(&proven_addresses, (uintptr_t)watch->address.host);
    begin_connecting(watch, now);
}

/* Until a handshake with another node has worked, a firewall may be in the way. Other jobs have
 * been reached over TCP already. */
static bool path_is_known_to_work(const struct watch *watch)
{
    return kn_detector_shared->has_met_other_node || watch->proc >= kn_job.size ||
           kn_tcp_is_own(address_at(watch, 0));
}

static bool refusal_means_death(const struct watch *watch, int64_t now)
{
    /* The notice that its job has finalized may be on its way. */
    const bool may_have_finished =
        kn_transports_closing || (watch->proc >= kn_job.size && !watch->has_opened);
    if (may_have_finished && now < watch->refused_at + PROMPT_TIME)
        return false;
    return path_is_known_to_work(watch) || kn_supervisor_knows_rank_has_failed(watch->proc);
}

static void judge_round(struct watch *watch, int64_t now)
{
    bool is_refused = false, is_reset = false, is_unanswered = false;
    int error = ETIMEDOUT;
    for (int i = watch->started; i-- > 0;) {
        error = watch->attempts[i]->fd < 0 ? watch->attempts[i]->error : ETIMEDOUT;
        is_refused |= error == ECONNREFUSED;
        is_unanswered |= error == ETIMEDOUT;
        is_reset |= error == ECONNRESET || error == EKEYREJECTED;
    }
    end_round(watch);
    watch->resets = is_reset ? watch->resets + 1 : 0;
    is_refused |= watch->resets > MOST_RESETS && now >= watch->began + KN_SECOND;
    watch->refused_at = is_refused ? watch->refused_at ?: now : 0;
    /* A process that is ending resets a connection, and refuses the next. */
    watch->rounds++;
    watch->attempted_at = now + KN_MIN((now - watch->began) / 4, KN_SECOND) * (watch->rounds > 1);
    const int64_t limit = kn_tcp_silence_limit();
    /* The address that refuses may be another machine's, while the right one has lost packets. */
    const bool is_sure = !is_unanswered || watch->rounds > 2;
    if (is_refused && is_sure && refusal_means_death(watch, now)) {
        recent_deaths++;
        kn_notice_add(watch->identity, KN_CAUSE_DIED);
    } else if (!path_is_known_to_work(watch)) {
        if (now >= watch->heard_at + kn_setting_duration(KOINE_CONNECT_TIME))
            kn_fatal(
                "fault tolerance needs TCP between the nodes, but rank %d cannot be reached on "
                "port %d (%s). Unless it has died in MPI_Init, choose a network with "
                "KOINE_TCP_INTERFACES, or open ports with KOINE_TCP_PORTS",
                watch->proc, watch->address.port, kn_error_text(error));
    } else if (is_reset || is_refused) {
        watch->heard_at = now;
    } else if (limit && now >= watch->heard_at + limit) {
        report_silence(watch, false, now);
    }
}

static void note_answer(int proc, const struct in6_addr *address)
{
    struct kn_other *other = kn_directory_other(proc);
    if (!other || other->has_answered)
        return;
    other->has_answered = true;
    if (kn_tcp_is_own(address))
        kn_local_jobs_watch(other->address.identity);
}

static bool take_opened_attempt(struct watch *watch, int64_t now)
{
    for (int i = 0; i < watch->started; i++) {
        struct kn_channel *attempt = watch->attempts[i];
        if (!attempt->has_opened)
            continue;
        kn_map_put(&proven_addresses, (uintptr_t)watch->address.host, address_at(watch, i));
        memcpy(watch->host_name, attempt->host, sizeof watch->host_name);
        watch->attempts[i] = NULL;
        begin_connecting(watch, now);
        watch->channel = attempt;
        watch->has_opened = true;
        watch->is_doubted = false;
        note_answer(watch->proc, address_at(watch, i));
        return true;
    }
    return false;
}

static void start_attempt(struct watch *watch, int64_t now)
{
    const struct kn_other *other = kn_directory_other(watch->proc);
    watch->attempts[watch->started] =
        kn_channel_connect(watch->identity, other ? other->address.key : kn_job.key,
                           address_at(watch, watch->started), watch->address.port);
    watch->started++;
    watch->attempted_at = now;
}

static int64_t advance_round(struct watch *watch, int64_t now)
{
    if (take_opened_attempt(watch, now))
        return now;
    bool any_pending = false;
    for (int i = 0; i < watch->started; i++)
        any_pending |= watch->attempts[i]->fd >= 0;
    if (!watch->started)
        watch->proven = kn_map_get(&proven_addresses, (uintptr_t)watch->address.host);
    const int addresses = watch->proven ? 1 : watch->address.host->usable;
    if (watch->started < addresses) {
        const int64_t due = watch->attempted_at + (any_pending ? PROMPT_TIME : 0);
        if (now >= due)
            start_attempt(watch, now);
        return due;
    }
    const struct kn_channel *accepted = accepted_attempt(watch);
    if (accepted) {
        watch->heard_at = now;
        if (kn_tcp_is_silent(accepted->fd))
            report_silence(watch, true, now);
        return now + PROMPT_TIME;
    }
    if (any_pending && now < watch->attempted_at + ATTEMPT_TIME)
        return now + PROMPT_TIME;
    judge_round(watch, now);
    return now;
}

static int64_t advance(struct watch *watch, int64_t now)
{
    if (!watch->address.host)
        return accuse_when_due(watch, now);
    if (watch->channel && watch->channel->fd < 0)
        begin_connecting(watch, now);
    if (!watch->channel)
        return advance_round(watch, now);
    if (kn_tcp_is_silent(watch->channel->fd)) {
        report_silence(watch, true, now);
        return watch->channel ? now + PROMPT_TIME : now;
    }
    watch->is_doubted = false;
    return watch->suspicion ? accuse_when_due(watch, now) : now + kn_tcp_silence_check_interval();
}

/* A job that is no longer needed is still told when this one finalizes, since some of its processes
 * may not have disconnected yet. But it is not judged. */
static bool has_purpose(const struct watch *watch)
{
    const struct kn_other *other = kn_directory_other(watch->proc);
    if (kn_notices_is_over(watch->identity) && (other || watch->suspicion))
        return false;
    if (kn_notice_of_failure(watch->identity))
        return false;
    if (other && !other->is_needed && !watch->suspicion)
        return !other->job->needed && !watch->rounds &&
               !(watch->channel && kn_tcp_is_silent(watch->channel->fd));
    /* The others must hear that this job has finalized, unless they have left. */
    if (kn_notices_job_has_finished(kn_job.id))
        return !watch->rounds && !watch->suspicion;
    return watch->is_wanted || watch->is_doubted || watch->suspicion;
}

int64_t kn_watches_advance(int64_t now)
{
    int64_t next = KN_NEVER;
    KN_LIST_FOR_EACH (link, &watches) {
        struct watch *watch = watch_of(link);
        if (!has_purpose(watch)) {
            destroy(watch);
            continue;
        }
        const int64_t due = advance(watch, now);
        next = KN_MIN(next, due);
        watch->is_wanted = false;
    }
    if (!kn_watches_are_connecting())
        recent_deaths = 0;
    return next;
}

bool kn_watches_are_connecting(void)
{
    KN_LIST_FOR_EACH (link, &watches)
        if (watch_of(link)->address.host && !watch_of(link)->channel)
            return true;
    return false;
}

int kn_watches_recent_deaths(void)
{
    return recent_deaths;
}

void kn_watches_stop(void)
{
    KN_LIST_FOR_EACH (link, &watches)
        destroy(watch_of(link));
}
