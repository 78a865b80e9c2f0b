/* MPI_Win_lock's lock as a word that only the NIC's atomics touch, the owner's too.
 *
 * A writer takes it by swapping it from 0. A reader adds itself, and takes that back if it finds a
 * writer or a queue. An origin that fails does not try again, but sends the owner a request, as
 * does one that has no key or no path. The owner sets KN_LOCK_QUEUED, which stops all others from
 * taking the word, and adds the waiters to it in turn. Whoever releases the word and finds that
 * flag tells the owner, if a waiter could now have the lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KN_LOCK_READER UINT64_C(1)
#define KN_LOCK_WRITER (UINT64_C(1) << 32)
#define KN_LOCK_QUEUED (UINT64_C(1) << 33)

static inline uint64_t kn_lock_share(bool exclusive)
{
    return exclusive ? KN_LOCK_WRITER : KN_LOCK_READER;
}
