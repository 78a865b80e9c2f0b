/* Reading a long message straight from its sender's memory, by cross-memory attach (CMA). Two
 * pipelined copies are faster, but need the sender's CPU. So the receiver reads only when the
 * sender is not waiting in MPI. */
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/settings.h"
#include "transport/shm/ring.h"
#include "wireup/wireup.h"

/* Long enough for a sender to go from MPI_Isend to MPI_Wait. */
#define SENDER_DELAY (5 * KN_MICROSECOND)

/* A process id may mean another process in the reader's namespace. So the reader first fetches this
 * word, whose value the process block repeats. */
static uint64_t proof;

void kn_shm_publish_identity(void)
{
    if (!kn_setting_switch(KOINE_SINGLE_COPY))
        return;
    proof = kn_hash_number((uint64_t)kn_now(), (uint64_t)kn_job.rank);
    kn_own_process_block->proof = proof;
    kn_own_process_block->pid = getpid();
    kn_own_process_block->proof_address = (uintptr_t)&proof;
}

static const struct kn_process_block *process_of(const struct kn_peer *peer)
{
    return &kn_node->processes[kn_job_local_rank_of(peer->proc)];
}

static bool read_memory(const struct kn_peer *peer, uint64_t address, void *to, size_t bytes)
{
    const struct iovec local = {to, bytes}, remote = {(void *)(uintptr_t)address, bytes};
    return process_vm_readv(process_of(peer)->pid, &local, 1, &remote, 1, 0) == (ssize_t)bytes;
}

/* The kernel refuses where ptrace is restricted, as in many containers. */
static bool can_read(struct kn_shm_link *link)
{
    if (link->reading == KN_READING_UNTRIED) {
        const uint64_t address = process_of(link->peer)->proof_address;
        uint64_t found = 0;
        const bool works = kn_own_process_block->proof_address && address &&
                           read_memory(link->peer, address, &found, sizeof found) &&
                           found == process_of(link->peer)->proof;
        link->reading = works ? KN_READING_WORKS : KN_READING_FAILS;
    }
    return link->reading == KN_READING_WORKS;
}

static bool sender_waits(const struct kn_shm_link *link)
{
    return atomic_load_explicit(&link->control->has_waiter, memory_order_relaxed);
}

static uint64_t locate(const struct kn_data *data, bool is_awaited)
{
    return data->type || is_awaited ? 0 : (uintptr_t)data->base;
}

/* A sender is expected to do as it did with its last message. */
static bool is_better(struct kn_peer *peer, bool may_spin)
{
    struct kn_shm_link *link = peer->link;
    if (link->reading == KN_READING_FAILS ||
        atomic_load_explicit(&link->control->awaits_cts, memory_order_relaxed))
        return false;
    if (!link->sender_was_absent) {
        for (int64_t start = may_spin ? kn_now() : 0;
             may_spin && !sender_waits(link) && kn_now() - start < SENDER_DELAY;)
            kn_relax();
        if (sender_waits(link))
            return false;
    }
    return !may_spin || can_read(link);
}

static bool read_piece(struct kn_peer *peer, uint64_t address, const struct kn_data *to,
                       size_t offset, size_t bytes)
{
    if (!to->type)
        return read_memory(peer, address + offset, to->base + offset, bytes);
    enum { BATCH_BYTES = 64 << 10 };
    char *batch = malloc(BATCH_BYTES);
    bool has_read = batch;
    for (size_t end = offset + bytes; has_read && offset < end; offset += BATCH_BYTES) {
        const size_t length = KN_MIN(BATCH_BYTES, end - offset);
        has_read = read_memory(peer, address + offset, batch, length);
        if (has_read)
            kn_data_scatter(to, offset, batch, length);
    }
    free(batch);
    return has_read;
}

static void note_sender(struct kn_peer *peer)
{
    struct kn_shm_link *link = peer->link;
    link->sender_was_absent = !sender_waits(link);
}

const struct kn_single_copy kn_shm_single_copy = {locate, is_better, read_piece, note_sender};
