#include "tool/crash/guard.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static _Atomic pid_t reporter;
static atomic_bool is_over;

/* These are the reporter's. */
static volatile bool is_in_step;
static ucontext_t after_step;
static int timer = -1;

static pid_t own_thread(void)
{
    return (pid_t)syscall(SYS_gettid);
}

bool kn_guard_claim(void)
{
    pid_t holder = 0;
    if (atomic_compare_exchange_strong(&reporter, &holder, own_thread()))
        return true;
    while (holder != own_thread() && !is_over)
        poll(NULL, 0, 100);
    return false;
}

void kn_guard_release(void)
{
    is_over = true;
}

/* Before glibc 2.34, timer_create() allocates, and is in another library. */
void kn_guard_use_timer(int signal_number)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
    event._sigev_un._tid = own_thread();
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);
}

void kn_guard_set_timer(int seconds)
{
    if (timer >= 0)
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds},
                NULL);
}

/* A fortified siglongjmp() refuses to change stacks. */
void kn_guard_run(void (*step)(void), int seconds)
{
    getcontext(&after_step);
    if (!is_in_step) {
        is_in_step = true;
        kn_guard_set_timer(seconds);
        step();
    }
    kn_guard_set_timer(0);
    is_in_step = false;
}

static ucontext_t large_step;

static void enter_large_step(void)
{
    setcontext(&large_step);
}

void kn_guard_run_on_own_stack(void (*step)(void), int seconds)
{
    static _Alignas(64) char stack[128 << 10];
    getcontext(&large_step);
    large_step.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    large_step.uc_link = &after_step;
    makecontext(&large_step, step, 0);
    kn_guard_run(enter_large_step, seconds);
}

void kn_guard_give_up_step(void)
{
    if (reporter == own_thread() && is_in_step)
        setcontext(&after_step);
}
