#include "control/loop.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/die.h"

enum { BATCH = 64, CONGESTION_BYTES = 1 << 20 };

static struct loop {
    int epoll;
    struct kn_watch signals;
    void (*on_signal)(void *context, int number);
    void *context;
    struct kn_timer *timers;
    bool congested;
    struct kn_watch *parked;
} loop;

static void read_signals(struct kn_watch *watch)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) == sizeof info)
        loop.on_signal(loop.context, (int)info.ssi_signo);
}

void kn_loop_init(sigset_t signals, void (*on_signal)(void *context, int number), void *context)
{
    if (loop.on_signal) {
        close(loop.epoll);
        close(loop.signals.fd);
    }
    /* Were SIGCHLD ignored, children would vanish without a status. Others stay so, for nohup. */
    signal(SIGCHLD, SIG_DFL);
    sigset_t wanted;
    sigemptyset(&wanted);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigismember(&signals, number) == 1 && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_IGN)
            sigaddset(&wanted, number);
    }
    /* Blocked, these two turn into error returns from write and read. */
    sigset_t blocked = wanted;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTIN);
    sigprocmask(SIG_SETMASK, &blocked, NULL);

    loop = (struct loop){.on_signal = on_signal, .context = context, .signals.ready = read_signals};
    loop.epoll = kn_must(epoll_create1(EPOLL_CLOEXEC), "create an event loop");
    loop.signals.fd = kn_must(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals");
    kn_monitor_start(&loop.signals);
}

bool kn_monitor_start(struct kn_watch *watch)
{
    if (watch->started)
        return true;
    struct epoll_event event = {watch->for_writing ? EPOLLOUT : EPOLLIN, {.ptr = watch}};
    int result = epoll_ctl(loop.epoll, EPOLL_CTL_ADD, watch->fd, &event);
    if (result < 0 && errno == EPERM)
        return false;
    kn_must(result, "watch a descriptor");
    watch->started = true;
    return true;
}

void kn_monitor_stop(struct kn_watch *watch)
{
    if (watch->started)
        epoll_ctl(loop.epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    if (watch->parked) {
        struct kn_watch **place = &loop.parked;
        while (*place != watch)
            place = &(*place)->next_parked;
        *place = watch->next_parked;
    }
    watch->started = watch->parked = false;
}

static void park(struct kn_watch *watch)
{
    kn_monitor_stop(watch);
    watch->parked = true;
    watch->next_parked = loop.parked;
    loop.parked = watch;
}

void kn_loop_congest(size_t waiting_bytes)
{
    loop.congested = waiting_bytes > CONGESTION_BYTES;
    for (; loop.parked && !loop.congested; loop.parked = loop.parked->next_parked) {
        loop.parked->parked = false;
        kn_monitor_start(loop.parked);
    }
}

bool kn_loop_congested(void)
{
    return loop.congested;
}

void kn_timer_start(struct kn_timer *timer, int64_t nanoseconds, void (*expired)(struct kn_timer *))
{
    if (timer->started)
        return;
    timer->started = true;
    timer->expired = expired;
    timer->deadline = kn_now() + nanoseconds;
    struct kn_timer **place = &loop.timers;
    while (*place && (*place)->deadline <= timer->deadline)
        place = &(*place)->next;
    timer->next = *place;
    *place = timer;
}

void kn_timer_stop(struct kn_timer *timer)
{
    if (!timer->started)
        return;
    struct kn_timer **place = &loop.timers;
    while (*place != timer)
        place = &(*place)->next;
    *place = timer->next;
    timer->started = false;
}

static int milliseconds_to_wait(void)
{
    if (!loop.timers)
        return -1;
    int64_t left = loop.timers->deadline - kn_now();
    return left <= 0 ? 0 : (int)KN_MIN(left / KN_MILLISECOND + 1, INT_MAX);
}

void kn_loop_turn(void)
{
    struct epoll_event events[BATCH];
    int count = epoll_wait(loop.epoll, events, BATCH, milliseconds_to_wait());
    for (int i = 0; i < count; i++) {
        struct kn_watch *watch = events[i].data.ptr;
        if (watch->started && watch->yields && loop.congested)
            park(watch);
        else if (watch->started)
            watch->ready(watch);
    }
    while (loop.timers && loop.timers->deadline <= kn_now()) {
        struct kn_timer *timer = loop.timers;
        loop.timers = timer->next;
        timer->started = false;
        timer->expired(timer);
    }
}
