#include "io/range_lock.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/futex.h"
#include "io/disk_limits.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

struct kn_range_table {
    pthread_mutex_t mutex;
    /* Waiters sleep on this count. A process that died in a condition variable would block it. */
    _Atomic uint32_t releases;
    bool has_waiters;
    int ranks;
    /* Each rank's, which is empty while it holds none. */
    struct range {
        uintptr_t first, end;
        bool exclusive;
    } held[];
};

size_t kn_range_table_bytes(int ranks)
{
    return sizeof(struct kn_range_table) + ranks * sizeof(struct range);
}

void kn_range_table_start(struct kn_range_table *table, int ranks)
{
    pthread_mutexattr_t mutex;
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    if (kn_job.tolerates_failures)
        pthread_mutexattr_setrobust(&mutex, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&table->mutex, &mutex);
    table->ranks = ranks;
}

/* A dead owner can have spoilt only its own range. */
static void lock_table(struct kn_range_table *table)
{
    if (pthread_mutex_lock(&table->mutex) == EOWNERDEAD)
        pthread_mutex_consistent(&table->mutex);
}

static bool conflicts(const struct kn_range_lock *lock, struct range wanted)
{
    const struct kn_range_table *table = lock->table;
    for (const struct range *held = table->held; held < table->held + table->ranks; held++)
        if (held->first < wanted.end && wanted.first < held->end &&
            (held->exclusive || wanted.exclusive) &&
            !kn_proc_has_failed(kn_procs_at(lock->procs, (int)(held - table->held))))
            return true;
    return false;
}

/* An empty range conflicts with none, so it releases the rank's. */
static void set_in_table(const struct kn_range_lock *lock, struct range range)
{
    struct kn_range_table *table = lock->table;
    lock_table(table);
    while (conflicts(lock, range)) {
        const uint32_t releases = table->releases;
        table->has_waiters = true;
        pthread_mutex_unlock(&table->mutex);
        /* A death wakes nobody. */
        kn_futex_wait(&table->releases, releases, 10 * KN_MILLISECOND);
        lock_table(table);
    }
    table->held[lock->rank] = range;
    if (!range.end && table->has_waiters) {
        table->has_waiters = false;
        table->releases++;
        kn_futex_wake_all(&table->releases);
    }
    pthread_mutex_unlock(&table->mutex);
}

/* fcntl() locks are moved to offsets that no real file reaches, one for every four bytes. There
 * they miss the program's locks on records, and can be told from its locks on the whole file. */
#define FIRST_LOCKED (INT64_C(1) << 62)
#define PROBE (INT64_MAX - 1)

static struct flock request_for(int type, uintptr_t first, uintptr_t end)
{
    return (struct flock){type, SEEK_SET, FIRST_LOCKED + (off_t)(first / 4),
                          (off_t)((end - 1) / 4 + 1 - first / 4), 0};
}

/* Locks of the open file, not of the process: no close() elsewhere drops them. */
static int try_lock(int fd, struct flock request)
{
    while (fcntl(fd, F_OFD_SETLK, &request) != 0)
        if (errno != EINTR)
            return errno == EACCES ? EAGAIN : errno;
    return 0;
}

static bool find_conflict(int fd, struct flock *request)
{
    return fcntl(fd, F_OFD_GETLK, request) == 0 && request->l_type != F_UNLCK;
}

static bool any_has_failed(const struct kn_procs *procs)
{
    for (int rank = 0; kn_failed_count() && rank < procs->size; rank++)
        if (kn_proc_has_failed(kn_procs_at(procs, rank)))
            return true;
    return false;
}

/* It polls, because F_OFD_SETLKW could wait for ever for a lock that the program takes meanwhile.
 */
static int wait_for_lock(const struct kn_procs *procs, int fd, struct flock request)
{
    int64_t pause = 20 * KN_MICROSECOND, waited_for_foreign = 0, waited_after_death = 0;
    int error;
    while ((error = try_lock(fd, request)) == EAGAIN) {
        struct flock conflict = request;
        bool foreign = find_conflict(fd, &conflict) && conflict.l_start < FIRST_LOCKED;
        waited_for_foreign = foreign ? waited_for_foreign + pause : 0;
        if (waited_for_foreign > KN_FOREIGN_LOCK_SECONDS * KN_SECOND)
            return KN_FOREIGN_LOCK;
        /* A server may keep the locks of a lost node for ever. */
        waited_after_death += any_has_failed(procs) ? pause : 0;
        if (waited_after_death > KN_FOREIGN_LOCK_SECONDS * KN_SECOND)
            return KN_ORPHANED_LOCK;
        struct timespec left = kn_timespec(pause);
        while (nanosleep(&left, &left) != 0)
            continue;
        pause = KN_MIN(2 * pause, 10 * KN_MILLISECOND);
    }
    return error;
}

int kn_range_lock(struct kn_range_lock *lock, int fd, bool exclusive, uintptr_t first,
                  uintptr_t end)
{
    int error = 0;
    pthread_mutex_lock(&lock->mutex);
    if (lock->method == KN_LOCKS_BY_TABLE)
        set_in_table(lock, (struct range){first, end, exclusive});
    else if (lock->method == KN_LOCKS_BY_FCNTL)
        error =
            wait_for_lock(lock->procs, fd, request_for(exclusive ? F_WRLCK : F_RDLCK, first, end));
    if (error)
        pthread_mutex_unlock(&lock->mutex);
    return error;
}

void kn_range_unlock(struct kn_range_lock *lock, int fd)
{
    if (lock->method == KN_LOCKS_BY_TABLE)
        set_in_table(lock, (struct range){0});
    else if (lock->method == KN_LOCKS_BY_FCNTL)
        try_lock(fd, request_for(F_UNLCK, 0, KN_DISK_END));
    pthread_mutex_unlock(&lock->mutex);
}

static struct flock probe(int type)
{
    return (struct flock){type, SEEK_SET, PROBE, 1, 0};
}

int kn_probe_lock_take(int fd, bool readable)
{
    return try_lock(fd, probe(readable ? F_RDLCK : F_WRLCK));
}

bool kn_probe_lock_is_seen(int fd)
{
    struct flock request = probe(F_WRLCK);
    return find_conflict(fd, &request);
}

void kn_probe_lock_drop(int fd)
{
    try_lock(fd, probe(F_UNLCK));
}
