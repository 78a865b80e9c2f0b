/* Updates of remote words by a fabric's atomics. Nothing here waits.
 *
 * No library keeps atomics in order, so each word has one in flight, and later updates of it queue
 * behind that. Those of one kind then leave as a single atomic: a sum of the additions, the last of
 * the replacements, or a compare-and-swap loop for the operations that NICs lack. Each one's result
 * follows from the value that this finds. */
#pragma once

#include "p2p/request.h"
#include "rma/window.h"
#include "transport/fabric/remote.h"

struct kn_atomic_queue {
    struct kn_remote *remote;
    /* Optional. A task calls it when the last update has ended. */
    void (*on_idle)(struct kn_atomic_queue *queue);
    /* Those that are unfinished, oldest first, and their count. */
    struct kn_list unfinished;
    size_t updates;
    /* The numbers of the latest update, and of the latest that has a result. */
    uint64_t last, last_fetch;

    /* Each word that has updates, by its address; those whose atomic has ended; and those whose
     * next has yet to start. */
    struct kn_map words;
    struct kn_list ended, unposted;
    struct kn_task task;
};

/* An update of one aligned element of 4 or 8 bytes. Only its result must outlast the call. A
 * request's state counts its updates, and the last to end completes it. */
void kn_atomic_queue_add(struct kn_atomic_queue *queue, size_t offset,
                         const struct kn_update *update, struct kn_request *request);

/* Adds to a word of 8 bytes at the start of the memory; or, with `expected`, compares and swaps. */
void kn_atomic_queue_add_word(struct kn_atomic_queue *queue, uint64_t operand,
                              const uint64_t *expected, uint64_t *result);

/* Whether all updates up to that number have ended. Other threads may keep adding more. */
bool kn_atomic_queue_has_ended(const struct kn_atomic_queue *queue, uint64_t number);

/* Whether more updates would stay within the limits on memory. */
bool kn_atomic_queue_has_room(const struct kn_atomic_queue *queue);

/* The queue must be idle, or its remote have failed. Requests then get the error of `target`. It
 * may be closed again. */
void kn_atomic_queue_close(struct kn_atomic_queue *queue, const struct kn_target *target);
