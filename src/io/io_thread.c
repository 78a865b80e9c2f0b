#include "io/io_thread.h"

#include "base/thread.h"
#include "node/sleep.h"
#include "p2p/progress.h"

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
        kn_control_block_wake(kn_own_control_block, KN_ASLEEP);
    }
    has_worker = false;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static bool report(struct kn_poller *poller)
{
    pthread_mutex_lock(&mutex);
    struct kn_io_job *job = take_first(&finished);
    pthread_mutex_unlock(&mutex);
    if (!job)
        return false;
    if (--unreported == 0)
        kn_poller_remove(poller);
    job->done(job);
    return true;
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
    static struct kn_poller poller = {.poll = report};
    pthread_mutex_lock(&mutex);
    bool served = has_worker = has_worker || start_worker();
    if (served)
        kn_list_append(&waiting, &job->link);
    pthread_mutex_unlock(&mutex);
    if (served && unreported++ == 0)
        kn_poller_add(&poller);
    return served;
}
