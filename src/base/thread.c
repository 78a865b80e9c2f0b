#include "base/thread.h"

#include <signal.h>
#include <sys/stat.h>

#include "base/settings.h"

bool kn_thread_start(pthread_t *thread, void *(*run)(void *))
{
    kn_settings_hold_environment();
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_create(thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return started;
}

int kn_thread_count(void)
{
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2 ? (int)tasks.st_nlink - 2 : 0;
}
