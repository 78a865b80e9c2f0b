/* Slows the monotonic clock, and the timers that run on it. */
#include <stdatomic.h>
#include <sys/timerfd.h>
#include <time.h>

#include "tally.h"

/* A short message takes a millisecond under emulation, and a microsecond on a NIC. */
enum { SLOWDOWN = 1000, SECOND = 1000000000 };

/* 0 while the clock is right. */
static _Atomic int64_t slow_since;

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static struct timespec timespec_of(int64_t time)
{
    return (struct timespec){time / SECOND, time % SECOND};
}

void slow_clock(bool is_slow)
{
    struct timespec now;
    REAL(clock_gettime, CLOCK_MONOTONIC, &now);
    slow_since = is_slow ? nanoseconds(now) : 0;
}

EXPORTED int clock_gettime(clockid_t clock, struct timespec *time)
{
    int64_t since = slow_since;
    int result = REAL(clock_gettime, clock, time);
    if (since && clock == CLOCK_MONOTONIC)
        *time = timespec_of(since + (nanoseconds(*time) - since) / SLOWDOWN);
    return result;
}

EXPORTED int timerfd_settime(int timer, int flags, const struct itimerspec *times,
                             struct itimerspec *old)
{
    struct itimerspec slowed = *times;
    if (slow_since && !(flags & TFD_TIMER_ABSTIME))
        slowed.it_value = timespec_of(nanoseconds(times->it_value) * SLOWDOWN);
    return REAL(timerfd_settime, timer, flags, &slowed, old);
}
