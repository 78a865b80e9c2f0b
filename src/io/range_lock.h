/* Locks on ranges of a file, between the ranks that opened it together. Atomic mode and sieved
 * writes need them. They are fcntl() locks only as a last resort, since the program may hold those
 * itself. Like disk.h, this runs on any thread and returns errno values. */
#pragma once

#include <pthread.h>

#include "p2p/comm_base.h"

/* In memory that all the ranks share. */
struct kn_range_table;

struct kn_range_lock {
    enum kn_lock_method {
        KN_LOCKS_UNTRIED,
        KN_LOCKS_UNAVAILABLE,
        /* There is one rank, so the mutex is enough. */
        KN_LOCKS_BY_MUTEX,
        KN_LOCKS_BY_TABLE,
        KN_LOCKS_BY_FCNTL,
    } method;
    /* Keeps out the process's other threads: a rank holds one range at a time. */
    pthread_mutex_t mutex;
    struct kn_range_table *table;
    /* The file's processes, and this one's place among them. */
    const struct kn_procs *procs;
    int rank;
};

enum { KN_FOREIGN_LOCK_SECONDS = 10 };

size_t kn_range_table_bytes(int ranks);
/* The memory is zeroed. */
void kn_range_table_start(struct kn_range_table *table, int ranks);

/* Waits for the bytes from `first` to before `end`. A process that has failed holds none. */
int kn_range_lock(struct kn_range_lock *lock, int fd, bool exclusive, uintptr_t first,
                  uintptr_t end);
void kn_range_unlock(struct kn_range_lock *lock, int fd);

/* One process takes a probe lock, which fails with EAGAIN if another lock covers its place. A
 * process that sees either has the same file, on a file system whose locks hold between the two. */
int kn_probe_lock_take(int fd, bool readable);
bool kn_probe_lock_is_seen(int fd);
void kn_probe_lock_drop(int fd);
