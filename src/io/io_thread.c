#include "io/io_thread.h"

#include "base/thread.h"
#include "node/sleep.h"
#include "p2p/wait.h"

/* The mutex guards the rest of this group, which the worker shares. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_list waiting, finished;
static bool has_worker;

static size_t unreported;

static struct kn_io_job *take_first(struct kn_list *list)
{
    struct kn_link *link = list->first;
    if (!link)
        return NULL;
    kn_list_remove(list, link);
    return KN_CONTAINER(link, struct kn_io_job, link);
}

static void *serve(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (struct kn_io_job *job; (job = take_first(&waiting));) {
        pthread_mutex_unlock(&mutex);
        kn_io_run(job->io);
        pthread_mutex_lock(&mutex);
        kn_list_append(&finished, &job->link);
        /* Under the mutex, so that the process cannot have gone on to finalize. */
        kn_endpoint_wake_poller(kn_endpoints);
    }
    has_worker = false;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static bool report(struct kn_task *task)
{
    pthread_mutex_lock(&mutex);
    struct kn_io_job *job = take_first(&finished);
    pthread_mutex_unlock(&mutex);
    unreported -= job != NULL;
    if (unreported)
        kn_task_add(kn_endpoints, task);
    if (job)
        job->done(job);
    return job;
}

static bool start_worker(void)
{
    pthread_t thread;
    bool started = kn_thread_start(&thread, serve);
    if (started)
        pthread_detach(thread);
    return started;
}

bool kn_io_job_start(struct kn_io_job *job)
{
    static struct kn_task task = {.run = report, .runs_user_code = true};
    pthread_mutex_lock(&mutex);
    bool served = has_worker = has_worker || start_worker();
    if (served)
        kn_list_append(&waiting, &job->link);
    pthread_mutex_unlock(&mutex);
    if (served && unreported++ == 0)
        kn_task_add(kn_endpoints, &task);
    return served;
}
