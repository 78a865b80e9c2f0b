#include "transport/detector/detector.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/descriptors.h"
#include "base/fork.h"
#include "base/futex.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/thread_sanitizer.h"
#include "transport/detector/channel.h"
#include "transport/detector/directory.h"
#include "transport/detector/local_jobs.h"
#include "transport/detector/neighbours.h"
#include "transport/detector/node_watch.h"
#include "transport/detector/quorum.h"
#include "transport/detector/watch.h"
#include "transport/failure.h"
#include "transport/tcp/listener.h"
#include "wireup/lost_node.h"
#include "wireup/node.h"
#include "wireup/stream.h"

/* How long MPI_Init and MPI_Finalize wait for a neighbour's handshake. It may be stopped. */
#define HANDSHAKE_TIME KN_SECOND
/* How long the launcher has to end an aborted job, before the ranks end by themselves. */
#define ABORT_TIME (2 * KN_SECOND)

/* What another thread asks of the detector's: a suspicion, or else a change of need. */
struct request {
    struct kn_link link;
    int proc;
    char *suspicion;
    bool is_needed;
    struct kn_proc_address address;
};

static pthread_t thread;
static _Thread_local bool is_own_thread;
/* The mutex guards the requests, and changes of `runs`. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_list requests;
static atomic_bool runs, has_finished;
static _Atomic uint32_t has_greeted;

static int epoll = -1, own_event = -1;
static atomic_int listener = -1, local_listener = -1;
static uint16_t own_port;

static bool post(struct request request)
{
    if (kn_is_forked_child)
        return false;
    pthread_mutex_lock(&mutex);
    const bool is_taken = runs;
    if (is_taken) {
        struct request *copy = KN_NEW(struct request);
        *copy = request;
        copy->suspicion = request.suspicion ? kn_copy_string(request.suspicion) : NULL;
        kn_list_append(&requests, &copy->link);
    }
    pthread_mutex_unlock(&mutex);
    kn_detector_wake();
    return is_taken;
}

bool kn_detector_suspect(int proc, const char *text)
{
    return post((struct request){.proc = proc, .suspicion = (char *)text});
}

void kn_detector_note_need(int proc, const struct kn_proc_address *address, bool is_needed)
{
    if (runs && address)
        post((struct request){.proc = proc, .is_needed = is_needed, .address = *address});
}

static void take_requests(void)
{
    pthread_mutex_lock(&mutex);
    const struct kn_list taken = requests;
    requests = (struct kn_list){0};
    pthread_mutex_unlock(&mutex);
    bool has_new_needs = false;
    KN_LIST_FOR_EACH (link, &taken) {
        struct request *request = KN_CONTAINER(link, struct request, link);
        if (request->suspicion) {
            kn_watch_suspect(request->proc, request->suspicion);
        } else {
            /* Even a job that was needed only for a moment must hear when this one finalizes. */
            if (has_new_needs && !request->is_needed)
                kn_neighbours_choose(kn_running_time());
            has_new_needs = request->is_needed;
            kn_directory_note_need(request->proc, &request->address, request->is_needed);
        }
        if (request->suspicion || request->is_needed)
            kn_notices_declare_proc(request->proc);
        free(request->suspicion);
        free(request);
    }
}

static void note_finish(void)
{
    if (has_finished || !kn_notices_job_has_finished(kn_job.id))
        return;
    has_finished = true;
    /* Only MPI_Finalize waits for this, on endpoint 0. */
    kn_endpoint_wake_poller(kn_endpoints);
    kn_control_block_note_store(kn_endpoints->control);
}

/* Returns how long the thread may sleep. */
static int64_t work(void)
{
    take_requests();
    kn_notices_collect();
    kn_local_jobs_collect();
    kn_channels_flush();
    kn_notices_declare();
    const bool had_finished = has_finished;
    note_finish();

    const int notices = kn_notice_count();
    const int64_t now = kn_running_time();
    if (!had_finished)
        kn_neighbours_choose(now);
    const int64_t watches_due = kn_watches_advance(now), quorum_due = kn_quorum_advance(now);
    kn_channels_flush();
    if (!has_greeted && !kn_watches_are_connecting()) {
        has_greeted = true;
        kn_futex_wake_all(&has_greeted);
    }
    const int64_t tick_in = kn_failures_tick(kn_now()) - kn_now();
    return notices != kn_notice_count() ? 0
                                        : KN_MIN(KN_MIN(watches_due, quorum_due) - now, tick_in);
}

static void await_events(int64_t timeout)
{
    struct epoll_event events[64];
    const int64_t milliseconds = KN_MIN(KN_MAX(timeout, 0), 3600 * KN_SECOND) + KN_MILLISECOND - 1;
    const int count =
        epoll_wait(epoll, events, KN_LENGTH(events), (int)(milliseconds / KN_MILLISECOND));
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == &listener)
            kn_channels_accept(listener);
        else if (events[i].data.ptr == &local_listener)
            kn_local_jobs_serve(local_listener);
        else if (events[i].data.ptr)
            kn_channel_advance(events[i].data.ptr);
    }
}

/* It may run in a signal handler. The pause lets this process's detector pass the notice on. */
static void announce_abort(void)
{
    if (!runs || kn_is_forked_child)
        return;
    kn_detector_shared->has_aborted = true;
    kn_detector_shared_signal();
    usleep(50 * 1000);
}

static void work_for(int64_t duration, bool (*goes_on)(void))
{
    const int64_t deadline = kn_now() + duration;
    for (int64_t timeout = work(); goes_on() && kn_now() < deadline; timeout = work())
        await_events(KN_MIN(timeout, deadline - kn_now()));
}

static void *run(void *unused)
{
    is_own_thread = true;
    for (int64_t timeout = work(); runs && !kn_notices_job_has_aborted(); timeout = work())
        await_events(timeout);
    if (kn_notices_job_has_aborted()) {
        work_for(ABORT_TIME, kn_notices_job_has_aborted);
        kn_exit_at_once(1);
    }

    kn_notice_add(kn_identity_of(kn_job.rank), KN_CAUSE_FINISHED);
    work_for(HANDSHAKE_TIME, kn_watches_are_connecting);
    kn_watches_stop();
    kn_channels_close();
    return NULL;
}

static int watch_descriptor(int fd, uint32_t events, void *data)
{
    if (fd < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {data}}) != 0)
        return kn_fail(MPI_ERR_OTHER, "the failure detector cannot be set up: %s",
                       kn_error_text(errno));
    return MPI_SUCCESS;
}

static void close_listeners(void)
{
    listener = kn_discard_socket(listener);
    local_listener = kn_discard_socket(local_listener);
}

static int listen_on_tcp(void)
{
    struct kn_reason why;
    /* A node's ranks take the first ports of a range for their messages. */
    if (kn_tcp_find_own_addresses(&why))
        listener = kn_tcp_open_listener(kn_job.local_size, &own_port, &why);
    if (listener < 0)
        return kn_fail(MPI_ERR_OTHER, "fault tolerance needs a TCP port of its own, but %s",
                       why.text);
    return watch_descriptor(listener, EPOLLIN, &listener);
}

int kn_detector_listen(uint16_t *port)
{
    if (runs && listener < 0)
        KN_TRY(listen_on_tcp());
    if (runs && local_listener < 0) {
        local_listener = kn_local_jobs_listen();
        KN_TRY(watch_descriptor(local_listener, EPOLLIN, &local_listener));
    }
    *port = runs ? own_port : 0;
    return MPI_SUCCESS;
}

int kn_detector_prepare(void)
{
    if (!kn_job.tolerates_failures)
        return MPI_SUCCESS;
    KN_TRY(kn_detector_shared_open());
    epoll = epoll_create1(EPOLL_CLOEXEC);
    own_event = epoll < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    KN_TRY(watch_descriptor(own_event, EPOLLIN | EPOLLET, NULL));
    KN_TRY(watch_descriptor(kn_node_event(), EPOLLIN | EPOLLET, NULL));
    pthread_atfork(NULL, NULL, close_listeners);
    kn_lost_node_prepare();
    kn_channels_start(epoll, kn_watch_doubt);
    if (kn_job.nodes > 1) {
        KN_TRY(listen_on_tcp());
        KN_TRY(kn_directory_publish(own_port));
    }
    return kn_node_watch_prepare();
}

int kn_detector_start(void)
{
    if (!kn_job.tolerates_failures)
        return MPI_SUCCESS;
    kn_node_watch_start();
    /* Other launchers may take an abort for one more failure, and plain srun may lack scancel. */
    if (!kn_job.is_supervised)
        kn_wireup_on_abort = announce_abort;
    runs = true;
    if (!kn_thread_start(&thread, run))
        return kn_fail(MPI_ERR_OTHER, "the failure detector's thread cannot be started");
    /* After a handshake, the neighbours can tell this rank's death from a firewall. */
    if (kn_job.nodes > 1)
        kn_futex_wait(&has_greeted, false, HANDSHAKE_TIME);
    return MPI_SUCCESS;
}

void kn_detector_wake(void)
{
    if (own_event >= 0 && !is_own_thread)
        eventfd_write(own_event, 1);
}

void kn_detector_stop(void)
{
    if (!runs || kn_is_forked_child)
        return;
    pthread_mutex_lock(&mutex);
    runs = false;
    pthread_mutex_unlock(&mutex);
    kn_detector_wake();
    pthread_join(thread, NULL);
    kn_node_watch_stop();
    kn_local_jobs_stop();
    close_listeners();
    /* An inquiry that is still under way may write to the eventfd, so that stays open. */
    epoll = kn_discard_socket(epoll);
}

bool kn_detector_job_has_finished(void)
{
    return has_finished;
}
