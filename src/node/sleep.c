#include "node/sleep.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/futex.h"
#include "base/log.h"
#include "node/region.h"
#include "wireup/wireup.h"

/* A futex cannot be polled with descriptors, so a datagram stands in for it. */
static int doorbell(void)
{
    static int fd = -1;
    if (fd >= 0)
        return fd;
    fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    /* Binding to no name makes the kernel choose an abstract one of five characters. */
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        kn_fatal("cannot open a Unix socket: %s; see ulimit -n", strerror(errno));
    memcpy(kn_own_control_block->doorbell, address.sun_path, sizeof kn_own_control_block->doorbell);
    return fd;
}

void kn_sleep_announce(uint32_t state)
{
    if (state & KN_AT_DOORBELL)
        doorbell();
    atomic_fetch_add_explicit(&kn_node->sleepers, 1, memory_order_relaxed);
    /* Pairs with the exchange in kn_sleep_interrupt(), and comes before the last look for news. */
    atomic_store_explicit(&kn_own_control_block->sleep, state, memory_order_seq_cst);
}

void kn_sleep(uint32_t state, struct pollfd *fds, int count, int64_t timeout)
{
    if (!(state & KN_AT_DOORBELL)) {
        kn_futex_wait(&kn_own_control_block->sleep, state, timeout);
        return;
    }
    fds[count] = (struct pollfd){.fd = doorbell(), .events = POLLIN};
    struct timespec limit = kn_timespec(timeout);
    if (ppoll(fds, count + 1, &limit, NULL) > 0 && fds[count].revents)
        recv(doorbell(), NULL, 0, 0);
}

void kn_sleep_end(void)
{
    atomic_store_explicit(&kn_own_control_block->sleep, 0, memory_order_relaxed);
    atomic_fetch_sub_explicit(&kn_node->sleepers, 1, memory_order_relaxed);
}

void kn_sleep_interrupt(struct kn_control_block *mailbox)
{
    uint32_t state = atomic_exchange_explicit(&mailbox->sleep, 0, memory_order_acq_rel);
    if (state & KN_AT_DOORBELL) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        memcpy(address.sun_path, mailbox->doorbell, sizeof mailbox->doorbell);
        sendto(doorbell(), NULL, 0, 0, (struct sockaddr *)&address,
               sizeof address.sun_family + sizeof mailbox->doorbell);
    } else if (state) {
        kn_futex_wake_all(&mailbox->sleep);
    }
}

void kn_control_block_nudge(struct kn_control_block *mailbox)
{
    /* Pairs with the progress thread's acquire. */
    atomic_fetch_add_explicit(&mailbox->nudges, 1, memory_order_release);
    kn_futex_wake_all(&mailbox->nudges);
}

bool kn_shm_anyone_sleeps(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&kn_node->sleepers, memory_order_relaxed) > 0;
}

int kn_shm_count_awake(void)
{
    return kn_job.local_size - (int)atomic_load_explicit(&kn_node->sleepers, memory_order_relaxed);
}

void kn_shm_wake(int proc)
{
    if (kn_unlikely(kn_shm_anyone_sleeps()))
        kn_control_block_wake(&kn_node->mailboxes[kn_job_local_rank_of(proc)], KN_ASLEEP);
}
