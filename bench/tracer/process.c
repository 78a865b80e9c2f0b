/* What the traced process learns of its machine: where its files are mapped, the time, its CPU, and
 * whether it may have threads. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lines.h"

enum { MOST_MAPPINGS = 4096 };

/* Of files, in the order of their addresses. Only the main thread's are known. */
static struct mapping {
    uintptr_t start, end;
    uint64_t offset;
} mappings[MOST_MAPPINGS];
static int mapping_count;

/* The number of mappings that start at or before the address. */
static int count_before(uintptr_t address)
{
    int low = 0, high = mapping_count;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (mappings[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool find_offset(const volatile void *address, uint64_t *offset)
{
    const int before = count_before((uintptr_t)address);
    if (!before || (uintptr_t)address >= mappings[before - 1].end)
        return false;
    *offset = mappings[before - 1].offset + ((uintptr_t)address - mappings[before - 1].start);
    return true;
}

EXPORTED void *mmap(void *wanted, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *start = REAL(mmap, wanted, bytes, protection, flags, file, offset);
    if (start == MAP_FAILED || file < 0 || syscall(SYS_gettid) != getpid())
        return start;
    if (mapping_count == MOST_MAPPINGS)
        abort();
    const int place = count_before((uintptr_t)start);
    for (int i = mapping_count++; i > place; i--)
        mappings[i] = mappings[i - 1];
    mappings[place] = (struct mapping){(uintptr_t)start, (uintptr_t)start + bytes, offset};
    return start;
}

EXPORTED int munmap(void *start, size_t bytes)
{
    if (syscall(SYS_gettid) == getpid()) {
        int kept = 0;
        for (int i = 0; i < mapping_count; i++)
            if (mappings[i].start - (uintptr_t)start >= bytes)
                mappings[kept++] = mappings[i];
        mapping_count = kept;
    }
    return REAL(munmap, start, bytes);
}

EXPORTED int clock_gettime(clockid_t clock, struct timespec *time)
{
    static _Thread_local struct timespec last __attribute__((tls_model("initial-exec")));
    if (clock != CLOCK_MONOTONIC)
        return REAL(clock_gettime, clock, time);
    if (!is_tracing)
        REAL(clock_gettime, clock, &last);
    *time = last;
    return 0;
}

/* Koine then goes without its progress thread. That would take over from a rank that is only
 * waiting for a real CPU, and announce a sleep on a line that all the rank's groups read. */
EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*run)(void *), void *argument)
{
    return EAGAIN;
}

/* For a release that takes no description of the machine. */
EXPORTED int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *cpus)
{
    const char *rank = getenv("PMI_RANK");
    if (!rank)
        return REAL(sched_getaffinity, process, bytes, cpus);
    CPU_ZERO_S(bytes, cpus);
    CPU_SET_S(strtoul(rank, NULL, 10), bytes, cpus);
    return 0;
}
