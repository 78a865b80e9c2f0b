#include "io/job.h"

#include "base/thread.h"
#include "p2p/wait.h"

/* An aggregator's jobs follow one another closely, and should not each start a thread. */
#define IDLE_TIME (10 * KN_MILLISECOND)

/* The mutex guards the rest of this group, which the I/O thread uses too. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static struct kn_list waiting, finished;
static bool has_thread;

/* The I/O thread's jobs whose done() has not been called. */
static size_t unreported;

static struct kn_io_job *take_first(struct kn_list *list)
{
    struct kn_link *link = list->first;
    if (!link)
        return NULL;
    kn_list_remove(list, link);
    return KN_CONTAINER(link, struct kn_io_job, link);
}

static struct kn_io_job *wait_for_job(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct timespec end = kn_timespec(now.tv_sec * KN_SECOND + now.tv_nsec + IDLE_TIME);
    while (!waiting.first && pthread_cond_timedwait(&has_job, &mutex, &end) == 0)
        continue;
    return take_first(&waiting);
}

static void *run_io_thread(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (struct kn_io_job *job; (job = wait_for_job());) {
        pthread_mutex_unlock(&mutex);
        job->run(job);
        pthread_mutex_lock(&mutex);
        kn_list_append(&finished, &job->link);
        /* Under the mutex, so that the process cannot have gone on to finalize. */
        kn_endpoint_wake_poller(kn_endpoints);
    }
    has_thread = false;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

/* It stays queued while the I/O thread has jobs, which also tells the deadlock detector that a wait
 * may yet end. */
static bool report_finished_job(struct kn_task *task)
{
    pthread_mutex_lock(&mutex);
    struct kn_io_job *job = take_first(&finished);
    pthread_mutex_unlock(&mutex);
    unreported -= job != NULL;
    if (unreported)
        kn_task_enqueue(kn_endpoints, task);
    if (job)
        job->done(job);
    return job;
}

static bool start_io_thread(void)
{
    pthread_t thread;
    bool started = kn_thread_start(&thread, run_io_thread);
    if (started)
        pthread_detach(thread);
    return started;
}

static bool give_to_io_thread(struct kn_io_job *job)
{
    static struct kn_task reporter = {.run = report_finished_job};
    pthread_mutex_lock(&mutex);
    const bool is_given = has_thread = has_thread || start_io_thread();
    if (is_given)
        kn_list_append(&waiting, &job->link);
    pthread_mutex_unlock(&mutex);
    if (!is_given)
        return false;
    pthread_cond_signal(&has_job);
    unreported++;
    kn_task_add(kn_endpoints, &reporter);
    return true;
}

static void run_here(struct kn_io_job *job)
{
    KN_UNLOCKED(job->run(job));
    job->done(job);
}

static bool run_as_task(struct kn_task *task)
{
    run_here(KN_CONTAINER(task, struct kn_io_job, task));
    return true;
}

void kn_io_job_start(struct kn_io_job *job, struct kn_io_caller *caller)
{
    if (caller) {
        caller->job = job;
        kn_wake_threads();
    } else if (!give_to_io_thread(job)) {
        /* The system has no thread to spare. The flag keeps the job off the progress thread. */
        job->task = (struct kn_task){.run = run_as_task, .runs_user_code = true};
        kn_task_add(kn_endpoints, &job->task);
    }
}

void kn_io_caller_wait(struct kn_io_caller *caller)
{
    while (!caller->may_return) {
        KN_WAIT_UNTIL(caller->job || caller->may_return);
        struct kn_io_job *job = caller->job;
        caller->job = NULL;
        if (job)
            run_here(job);
    }
}

void kn_io_caller_resume(struct kn_io_caller *caller)
{
    caller->may_return = true;
    kn_wake_threads();
}
