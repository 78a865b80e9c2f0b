#include "node/sleep.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/futex.h"
#include "node/oversubscription.h"
#include "wireup/wireup.h"

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int kn_doorbell_open(struct kn_sleep_word *word)
{
    const int fd = open_socket();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    if (fd < 0)
        return -1;
    /* Binding to no name makes the kernel choose an abstract one of five characters. */
    if (bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0) {
        const int error = errno;
        close(fd);
        errno = error;
        return -1;
    }
    memcpy(word->doorbell, address.sun_path, sizeof word->doorbell);
    word->has_doorbell = true;
    return fd;
}

void kn_doorbell_drain(int fd)
{
    recv(fd, NULL, 0, 0);
}

/* Where there is no socket to be had, the sleeper wakes at its time limit. */
static void ring_doorbell(const struct kn_sleep_word *word)
{
    static atomic_int sender = -1;
    if (sender < 0) {
        const int fd = open_socket();
        if (!atomic_compare_exchange_strong(&sender, &(int){-1}, fd) && fd >= 0)
            close(fd);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, word->doorbell, sizeof word->doorbell);
    sendto(sender, NULL, 0, 0, (struct sockaddr *)&address,
           sizeof address.sun_family + sizeof word->doorbell);
}

static void wake_from(struct kn_sleep_word *word, uint32_t state)
{
    if (state & KN_AT_DOORBELL)
        ring_doorbell(word);
    else if (state)
        kn_futex_wake_all(&word->state);
}

void kn_sleep_word_wake(struct kn_sleep_word *word)
{
    wake_from(word, atomic_exchange(&word->state, 0));
}

void kn_wake_progress_thread(int local_rank, int endpoint)
{
    struct kn_process_block *process = &kn_node->processes[local_rank];
    process->requested_endpoints |= UINT64_C(1) << endpoint;
    kn_sleep_word_wake(&process->progress_thread);
}

void kn_control_block_interrupt(struct kn_control_block *block)
{
    const uint32_t state = atomic_exchange(&block->sleep.state, 0);
    const int place = (int)(block - kn_control_block_of(0, 0));
    if (state & KN_PROGRESS_THREAD)
        kn_wake_progress_thread(place % kn_job.local_size, place / kn_job.local_size);
    else
        wake_from(&block->sleep, state);
}

void kn_control_block_note_store(struct kn_control_block *block)
{
    uint32_t count = atomic_load_explicit(&block->store_count, memory_order_relaxed);
    if (count % 2 && atomic_compare_exchange_strong(&block->store_count, &count, count + 1))
        kn_futex_wake_all(&block->store_count);
}

void kn_count_sleeping_waiter(int change)
{
    const uint32_t before = atomic_fetch_add(&kn_own_process_block->sleeping_waiters, change);
    if ((!before || !(before + change)) && kn_is_oversubscribed())
        atomic_fetch_add_explicit(&kn_node->sleeping_ranks, change, memory_order_relaxed);
}

void kn_count_dead_rank(int local_rank)
{
    if (!kn_node->processes[local_rank].sleeping_waiters)
        atomic_fetch_add_explicit(&kn_node->sleeping_ranks, 1, memory_order_relaxed);
}

static void repeat_wake(struct kn_sleep_word *word)
{
    kn_futex_wake_all(&word->state);
    if (word->has_doorbell)
        ring_doorbell(word);
}

void kn_wake_own_sleepers(void)
{
    for (uint64_t left = kn_own_process_block->endpoints; left; left &= left - 1) {
        struct kn_control_block *block =
            kn_control_block_of(kn_job.local_rank, __builtin_ctzll(left));
        repeat_wake(&block->sleep);
        kn_futex_wake_all(&block->store_count);
    }
    repeat_wake(&kn_own_process_block->progress_thread);
}

int kn_count_ranks_awake(void)
{
    return kn_job.local_size -
           (int)atomic_load_explicit(&kn_node->sleeping_ranks, memory_order_relaxed);
}

void kn_shm_wake(int local_rank)
{
    struct kn_control_block *block = kn_control_block_of(local_rank, kn_held_lock()->index);
    kn_control_block_wake(block, KN_ASLEEP);
    kn_control_block_note_store(block);
}
