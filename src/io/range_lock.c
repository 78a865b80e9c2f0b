#include "io/range_lock.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "io/disk_limits.h"

struct kn_range_table {
    pthread_mutex_t mutex;
    pthread_cond_t released;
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
    pthread_mutex_init(&table->mutex, &mutex);
    pthread_condattr_t condition;
    pthread_condattr_init(&condition);
    pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&table->released, &condition);
    table->ranks = ranks;
}

static bool conflicts(const struct kn_range_table *table, struct range wanted)
{
    for (const struct range *held = table->held; held < table->held + table->ranks; held++)
        if (held->first < wanted.end && wanted.first < held->end &&
            (held->exclusive || wanted.exclusive))
            return true;
    return false;
}

/* An empty range conflicts with none, so it releases the rank's. */
static void set_in_table(struct kn_range_table *table, int rank, struct range range)
{
    pthread_mutex_lock(&table->mutex);
    while (conflicts(table, range))
        pthread_cond_wait(&table->released, &table->mutex);
    table->held[rank] = range;
    if (!range.end)
        pthread_cond_broadcast(&table->released);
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

/* It polls, because F_OFD_SETLKW could wait for ever for a lock that the program takes meanwhile.
 */
static int wait_for_lock(int fd, struct flock request)
{
    int64_t pause = 20 * KN_MICROSECOND, waited_for_foreign = 0;
    int error;
    while ((error = try_lock(fd, request)) == EAGAIN) {
        struct flock conflict = request;
        bool foreign = find_conflict(fd, &conflict) && conflict.l_start < FIRST_LOCKED;
        waited_for_foreign = foreign ? waited_for_foreign + pause : 0;
        if (waited_for_foreign > KN_FOREIGN_LOCK_SECONDS * KN_SECOND)
            return KN_FOREIGN_LOCK;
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
        set_in_table(lock->table, lock->rank, (struct range){first, end, exclusive});
    else if (lock->method == KN_LOCKS_BY_FCNTL)
        error = wait_for_lock(fd, request_for(exclusive ? F_WRLCK : F_RDLCK, first, end));
    if (error)
        pthread_mutex_unlock(&lock->mutex);
    return error;
}

void kn_range_unlock(struct kn_range_lock *lock, int fd)
{
    if (lock->method == KN_LOCKS_BY_TABLE)
        set_in_table(lock->table, lock->rank, (struct range){0});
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
