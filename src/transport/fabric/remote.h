/* Access to other processes' memory by a fabric's own put, get and atomics. Nothing here waits: a
 * call that finds no room is repeated after a poll. */
#pragma once

#include "transport/fabric/fabric.h"

/* Counts operations that are unfinished. done(), if any, runs when the last one ends. */
struct kn_completion_counter {
    size_t pending;
    void (*done)(struct kn_completion_counter *counter);
};

bool kn_fabric_any_is_open(void);

/* The fabric that serves this process's windows, or NULL. */
struct kn_fabric *kn_fabric_for_windows(void);

/* For the held endpoint; it may let other threads in. False if the memory cannot be registered. */
bool kn_memory_region_register(struct kn_memory_region *region, struct kn_fabric *fabric,
                               void *base, size_t bytes);
/* Also accepts one that is zeroed. */
void kn_memory_region_deregister(struct kn_memory_region *region);

/* `key` is that of the process's memory region on the same fabric and endpoint, and must last until
 * kn_remote_close(). If that process fails and the job goes on, on_failure() is called, at once or
 * from a poll. The text is NULL if it is of another job and has ended in good order. No operation
 * starts after that, and no counter changes. In a job that tolerates failures, the library has by
 * then let go of the operations' local memory. */
void kn_remote_open(struct kn_remote *remote, struct kn_fabric *fabric, int proc, const void *key,
                    void (*on_failure)(struct kn_remote *remote, const char *text));
void kn_remote_close(struct kn_remote *remote);
/* True from the library's first error, which a later poll reports. */
bool kn_remote_has_failed(const struct kn_remote *remote);
/* For this process's own memory, to which no packets travel: ends its operations as a failure
 * would, but lets the job go on. */
void kn_remote_give_up(struct kn_remote *remote);

/* Starts on the bytes, and returns how many it took, which may be none. The counter counts them
 * until `local` is free again; a put may need kn_remote_confirm() after that. */
size_t kn_remote_transfer(struct kn_remote *remote, bool is_put, size_t offset, char *local,
                          size_t bytes, struct kn_completion_counter *counter);
/* The counter counts it until the puts that were started before it are in the target's memory; or,
 * on some fabrics, their own counters have. */
bool kn_remote_confirm(struct kn_remote *remote, struct kn_completion_counter *counter);

/* On an aligned word of 4 or 8 bytes. Its earlier value goes to words->result. */
bool kn_remote_atomic(struct kn_remote *remote, enum kn_atomic atomic, size_t offset, size_t bytes,
                      struct kn_atomic_words *words, struct kn_completion_counter *counter);
