#include "p2p/progress_sleep.h"

#include <sys/epoll.h>

#include "base/futex.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static atomic_int epoll = -1;
static int doorbell = -1;

/* Whether descriptors were expected since the last tick, and in the second before that. */
static atomic_bool is_expected;
static bool was_expected;
static atomic_bool has_listener;

static void open_descriptors(void)
{
    const int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return;
    doorbell = kn_doorbell_open(&kn_own_process_block->progress_thread);
    if (epoll_ctl(fd, EPOLL_CTL_ADD, doorbell, &(struct epoll_event){.events = EPOLLIN}) == 0)
        epoll = fd;
    else
        close(fd);
}

bool kn_progress_sleep_add(int fd, uint32_t events, const struct kn_endpoint *endpoint)
{
    pthread_once(&once, open_descriptors);
    struct epoll_event event = {.events = events, .data.u64 = kn_endpoint_bit(endpoint)};
    kn_progress_sleep_expect_descriptors();
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

void kn_progress_sleep_add_listener(int fd)
{
    has_listener = true;
    kn_progress_sleep_add(fd, EPOLLIN | EPOLLET, kn_endpoints);
}

void kn_progress_sleep_remove(int fd)
{
    epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
}

void kn_progress_sleep_expect_descriptors(void)
{
    if (is_expected)
        return;
    is_expected = true;
    struct kn_sleep_word *word = &kn_own_process_block->progress_thread;
    if (!(word->state & KN_AT_DOORBELL))
        kn_sleep_word_wake(word);
}

void kn_progress_sleep_tick(void)
{
    was_expected = atomic_exchange(&is_expected, false);
}

static bool needs_epoll(void)
{
    return (is_expected || was_expected || has_listener) && epoll >= 0;
}

static uint64_t sleep_in_epoll(int64_t timeout)
{
    struct epoll_event events[KN_MOST_ENDPOINTS];
    const int count = epoll_wait(epoll, events, KN_LENGTH(events),
                                 (int)(KN_ROUND_UP(timeout, KN_MILLISECOND) / KN_MILLISECOND));
    uint64_t ready = 0;
    for (int i = 0; i < count; i++) {
        ready |= events[i].data.u64;
        if (!events[i].data.u64)
            kn_doorbell_drain(doorbell);
    }
    return ready;
}

uint64_t kn_progress_sleep(int64_t timeout)
{
    struct kn_process_block *process = kn_own_process_block;
    const bool uses_epoll = needs_epoll();
    const uint32_t state = KN_ASLEEP | (uses_epoll ? KN_AT_DOORBELL : 0);
    process->progress_thread.state = state;
    /* A waker stores its news before it reads the state, so one of the two sees the other. */
    if (process->requested_endpoints || uses_epoll != needs_epoll())
        timeout = 0;
    uint64_t ready = 0;
    if (uses_epoll)
        ready = sleep_in_epoll(timeout);
    else if (timeout)
        kn_futex_wait(&process->progress_thread.state, state, timeout);
    process->progress_thread.state = 0;
    return ready | atomic_exchange(&process->requested_endpoints, 0);
}
