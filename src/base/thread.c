#include "base/thread.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/memory_tools.h"
#include "base/settings.h"
#include "base/thread_sanitizer.h"

/* Koine's threads call into the network libraries, which keep large buffers on the stack. */
enum { USABLE_STACK = 2 << 20 };

/* glibc takes the program's thread-local data out of each stack, and only this call tells how much
 * that is. */
static size_t enough_stack(const pthread_attr_t *attributes)
{
    /* Looked up once: that waits for a dlopen(), whose constructors may wait for MPI's locks. */
    static size_t (*_Atomic minimum)(const pthread_attr_t *);
    if (!minimum)
        minimum = dlsym(RTLD_DEFAULT, "__pthread_get_minstack");
    return USABLE_STACK + (minimum ? minimum(attributes) : 0);
}

static sigset_t allowed_signals;

void kn_thread_allow_signal(int number)
{
    sigaddset(&allowed_signals, number);
}

struct start {
    void *(*run)(void *), *argument;
};

static void *name_and_run(void *copy)
{
    const struct start start = *(struct start *)copy;
    free(copy);
    pthread_setname_np(pthread_self(), KN_THREAD_NAME);
    if (kn_runs_under(KN_THREAD_SANITIZER))
        return kn_tsan_run_hidden(start.run, start.argument);
    return start.run(start.argument);
}

bool kn_thread_start_with(pthread_t *thread, void *(*run)(void *), void *argument)
{
    struct start *start = KN_NEW(struct start);
    *start = (struct start){run, argument};
    kn_settings_hold_environment();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, enough_stack(&attributes));
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_sigmask(SIG_UNBLOCK, &allowed_signals, NULL);
    bool started = pthread_create(thread, &attributes, name_and_run, start) == 0;
    if (!started)
        free(start);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static void set_default_stack(pthread_attr_t *defaults, size_t bytes)
{
    pthread_attr_setstacksize(defaults, bytes);
    pthread_setattr_default_np(defaults);
}

int kn_thread_with_enough_stack(int (*run)(void))
{
    pthread_attr_t defaults;
    size_t usual;
    if (pthread_getattr_default_np(&defaults) != 0)
        return run();
    pthread_attr_getstacksize(&defaults, &usual);
    const size_t enough = enough_stack(&defaults);
    if (usual < enough)
        set_default_stack(&defaults, enough);
    const int result = run();
    if (usual < enough)
        set_default_stack(&defaults, usual);
    pthread_attr_destroy(&defaults);
    return result;
}

int kn_thread_count(void)
{
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2 ? (int)tasks.st_nlink - 2 : 0;
}
