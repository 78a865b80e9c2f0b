/* Areas are registered with the userfaultfd for write protection, but no page is ever protected. So
 * no fault comes here, only the events of munmap, mremap, madvise and the like. The thread that
 * made such a call sleeps until the monitor's thread has read its event, whatever locks it holds.
 * The monitor's thread therefore takes no lock and allocates nothing: it copies events into a log,
 * which each reader follows with a cursor of its own.
 *
 * The log alone is not enough. The kernel frees an address before it sends the event, so another
 * thread may have new memory there by then, and a few calls (shmat with SHM_REMAP) send no event.
 * UFFDIO_CONTINUE tells of both without walking the pages: it fails with EAGAIN while an event is
 * on its way, and with ENOENT unless the range lies in one registered area. Otherwise it does
 * nothing to anonymous memory, and to shared memory only what a page fault would. */
#include "transport/fabric/unmap_monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/descriptors.h"
#include "base/files.h"
#include "base/futex.h"
#include "base/linux.h"
#include "base/thread.h"
#include "base/valgrind.h"
#include "transport/fabric/vma.h"

/* For headers from before Linux 5.13. */
#ifndef UFFDIO_CONTINUE
struct uffdio_continue {
    struct uffdio_range range;
    uint64_t mode;
    int64_t mapped;
};
#define UFFDIO_CONTINUE _IOWR(UFFDIO, 7, struct uffdio_continue)
#endif
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

enum {
    LOG_LENGTH = 4096,
    /* About what it costs to register a long message anew. */
    PATIENCE = 100 * KN_MICROSECOND,
    MOST_AREAS = 8192,
    ADDITIONS_PER_COUNT = 128,
};

/* It has one writer at a time, which overwrites the oldest entry. */
struct log {
    _Atomic uint64_t count;
    struct {
        _Atomic uintptr_t start, end;
    } entries[LOG_LENGTH];
};

enum thread_state { STARTING, READING, FAILED };

static struct {
    atomic_bool is_running;
    int fd;
    /* A page that is always watched. Unmapping it ends the thread. */
    struct kn_pages own_page;
    _Atomic uint32_t thread_state;
    /* Odd while the thread may have read events that are not in the log yet. */
    _Atomic uint32_t reads;
    /* How often every page may have changed. */
    _Atomic uint64_t resets;
    /* They enclose all that has been watched. */
    _Atomic uintptr_t lowest, highest;
    struct log unmapped;

    /* The mutex guards the rest. The monitor's thread never takes it. */
    struct log added;
    int users;
    bool has_thread, handles_forks;
    pthread_t thread;
    struct stat identity;
    struct kn_reason problem;
    int additions_left;
    int64_t next_count;
} monitor;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool is_forked_child;

static void log_append(struct log *log, uintptr_t start, uintptr_t end)
{
    const uint64_t count = atomic_load_explicit(&log->count, memory_order_relaxed);
    /* These pair with the loads in log_next(). */
    atomic_store_explicit(&log->entries[count % LOG_LENGTH].start, start, memory_order_release);
    atomic_store_explicit(&log->entries[count % LOG_LENGTH].end, end, memory_order_release);
    atomic_store_explicit(&log->count, count + 1, memory_order_release);
}

static struct kn_pages all_watched(void)
{
    return (struct kn_pages){monitor.lowest, monitor.highest};
}

static bool log_next(struct log *log, uint64_t *place, struct kn_pages *pages)
{
    if (kn_likely(atomic_load_explicit(&log->count, memory_order_acquire) == *place))
        return false;
    const size_t slot = *place % LOG_LENGTH;
    pages->start = atomic_load_explicit(&log->entries[slot].start, memory_order_acquire);
    pages->end = atomic_load_explicit(&log->entries[slot].end, memory_order_acquire);
    const uint64_t count = atomic_load_explicit(&log->count, memory_order_acquire);
    if (count - (*place)++ >= LOG_LENGTH) {
        /* The entry has been overwritten. */
        *place = count;
        *pages = all_watched();
    }
    return true;
}

/* Says whether to go on. */
static bool record(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMAP) {
        const uint64_t from = event->arg.remap.from, to = event->arg.remap.to;
        log_append(&monitor.unmapped, from, from + event->arg.remap.len);
        log_append(&monitor.unmapped, to, to + event->arg.remap.len);
        return true;
    }
    const uint64_t start = event->arg.remove.start, end = event->arg.remove.end;
    log_append(&monitor.unmapped, start, end);
    return event->event != UFFD_EVENT_UNMAP || start != monitor.own_page.start ||
           end != monitor.own_page.end;
}

/* The thread has a table of descriptors to itself, so the program cannot close or replace the one
 * that it reads. Its system calls are raw, since a wrapper might allocate. */
static void *read_events(void *unused)
{
    const int fd = monitor.fd;
    bool goes_on = kn_close_range(fd + 1, ~0U, CLOSE_RANGE_UNSHARE);
    const bool has_own_table = goes_on;
    if (has_own_table && fd > 0)
        kn_close_range(0, fd - 1, 0);
    monitor.thread_state = goes_on ? READING : FAILED;
    kn_futex_wake_all(&monitor.thread_state);
    while (goes_on) {
        syscall(SYS_ppoll, &(struct pollfd){.fd = fd, .events = POLLIN}, 1, NULL, NULL, 0);
        struct uffd_msg events[16];
        monitor.reads++;
        const long bytes = syscall(SYS_read, fd, events, sizeof events);
        for (long i = 0; i < bytes / (long)sizeof *events; i++)
            goes_on &= record(&events[i]);
        monitor.reads++;
        kn_futex_wake_all(&monitor.reads);
    }
    /* A thread discards its stack as it ends, and nobody would read that event. */
    if (has_own_table)
        kn_close_range(fd, fd, 0);
    return NULL;
}

enum kn_change kn_unmap_monitor_next(struct kn_unmap_cursor *cursor, struct kn_pages *pages)
{
    /* munmap returns as soon as its event is read, which is before it is in the log. */
    const uint32_t reads = monitor.reads;
    while (kn_unlikely(reads % 2) && monitor.reads == reads && !is_forked_child)
        kn_futex_wait(&monitor.reads, reads, KN_SECOND);
    const uint64_t resets = monitor.resets;
    if (kn_unlikely(cursor->resets != resets)) {
        cursor->resets = resets;
        *pages = all_watched();
        return KN_CHANGE_UNMAPPED;
    }
    if (log_next(&monitor.unmapped, &cursor->unmapped, pages))
        return KN_CHANGE_UNMAPPED;
    return log_next(&monitor.added, &cursor->added, pages) ? KN_CHANGE_ADDED : KN_CHANGE_NONE;
}

static bool has_descriptor(void)
{
    struct stat now;
    return fstat(monitor.fd, &now) == 0 && now.st_dev == monitor.identity.st_dev &&
           now.st_ino == monitor.identity.st_ino;
}

/* The thread goes on reading, so that nobody waits for it. */
static void give_up(void)
{
    monitor.is_running = false;
    monitor.resets++;
}

static struct uffdio_range range_of(struct kn_pages pages)
{
    return (struct uffdio_range){pages.start, pages.end - pages.start};
}

static enum kn_watch_state ask_kernel(struct kn_pages pages)
{
    struct uffdio_continue request = {.range = range_of(pages)};
    const int error = ioctl(monitor.fd, UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
    if (error == EAGAIN)
        return KN_WATCH_UNKNOWN;
    /* Only a userfaultfd fills that in. */
    if (!request.mapped) {
        give_up();
        return KN_NOT_WATCHED;
    }
    /* These errors come only after it has found the area. */
    const bool is_found = !error || error == EINVAL || error == EEXIST || error == EFAULT;
    return is_found ? KN_WATCHED : KN_NOT_WATCHED;
}

static enum kn_watch_state ask_patiently(struct kn_pages pages)
{
    enum kn_watch_state state = ask_kernel(pages);
    if (kn_likely(state != KN_WATCH_UNKNOWN))
        return state;
    const int64_t end = kn_now() + PATIENCE;
    do {
        sched_yield();
        state = ask_kernel(pages);
    } while (state == KN_WATCH_UNKNOWN && kn_now() < end);
    return state;
}

enum kn_watch_state kn_unmap_monitor_check(struct kn_pages pages)
{
    return monitor.is_running ? ask_patiently(pages) : KN_NOT_WATCHED;
}

bool kn_unmap_monitor_settle(void)
{
    return kn_unmap_monitor_check(monitor.own_page) != KN_WATCH_UNKNOWN;
}

/* It changes nothing if they are registered already, and fails if another userfaultfd has them. */
static bool register_pages(struct kn_pages pages)
{
    struct uffdio_register request = {.range = range_of(pages), .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(monitor.fd, UFFDIO_REGISTER, &request) == 0;
}

static int count_areas(int most)
{
    struct kn_vma_reader reader;
    if (!kn_vma_open(&reader))
        return -1;
    int count = 0;
    for (struct kn_vma vma = {0}; count < most && kn_vma_next(&reader, vma.end, &vma);)
        count++;
    kn_vma_close(&reader);
    return count;
}

/* A watched area no longer merges with new neighbours, and vm.max_map_count limits the areas of a
 * process. Seven eighths of that are left to the program. */
static bool has_room_for_area(void)
{
    if (!monitor.additions_left && kn_now() >= monitor.next_count) {
        const long allowed = strtol(kn_first_line("/proc/sys/vm/max_map_count").text, NULL, 10);
        const int most = allowed > 0 ? (int)KN_MIN(allowed / 8, MOST_AREAS) : MOST_AREAS;
        const int count = count_areas(most);
        if (count > 0 && count < most)
            monitor.additions_left = KN_MAX(ADDITIONS_PER_COUNT, (most - count) / 4);
        else
            monitor.next_count = kn_now() + KN_SECOND;
    }
    if (!monitor.additions_left)
        return false;
    monitor.additions_left--;
    return true;
}

static bool add(struct kn_pages area, struct kn_pages sample)
{
    if (!has_descriptor()) {
        give_up();
        return false;
    }
    /* An area that is watched already may have grown or moved. */
    monitor.lowest = monitor.highest ? KN_MIN(monitor.lowest, area.start) : area.start;
    monitor.highest = KN_MAX(monitor.highest, area.end);
    if (ask_patiently(sample) == KN_WATCHED)
        return register_pages(sample);
    if (!has_room_for_area())
        return false;
    /* First, so that whoever finds the area watched finds this too. */
    log_append(&monitor.added, area.start, area.end);
    return register_pages(area);
}

bool kn_unmap_monitor_add(struct kn_pages area, struct kn_pages sample)
{
    if (!monitor.is_running)
        return false;
    pthread_mutex_lock(&mutex);
    const bool is_added = add(area, sample);
    pthread_mutex_unlock(&mutex);
    return is_added;
}

/* Closing the descriptor does this too, but not while a child still has a copy of it. */
static void unregister_all(void)
{
    struct kn_vma_reader reader;
    if (!kn_vma_open(&reader))
        return;
    for (struct kn_vma vma = {0}; kn_vma_next(&reader, vma.end, &vma);) {
        const struct kn_pages area = {vma.start, vma.end};
        const struct kn_pages first = {vma.start, vma.start + (uintptr_t)getpagesize()};
        const bool is_own = vma.start <= monitor.own_page.start && monitor.own_page.start < vma.end;
        /* An older kernel would also unregister what another userfaultfd has. */
        if (vma.owns_pages && !is_own && ask_patiently(first) != KN_NOT_WATCHED &&
            register_pages(area)) {
            struct uffdio_range range = range_of(area);
            ioctl(monitor.fd, UFFDIO_UNREGISTER, &range);
        }
    }
    kn_vma_close(&reader);
}

static void unmap(struct kn_pages pages)
{
    munmap((void *)pages.start, pages.end - pages.start);
}

static void stop(void)
{
    const bool is_open = has_descriptor();
    monitor.is_running = false;
    if (is_open)
        unregister_all();
    unmap(monitor.own_page);
    if (is_open)
        close(monitor.fd);
    pthread_join(monitor.thread, NULL);
    monitor.has_thread = false;
}

/* A driver that takes its pages without pinning them loses them to copy-on-write. */
static void after_fork_in_parent(void)
{
    monitor.resets++;
}

/* The child's memory is not watched, and its copy of the descriptor stands for the parent's. */
static void after_fork_in_child(void)
{
    if (!monitor.is_running)
        return;
    if (has_descriptor())
        close(monitor.fd);
    is_forked_child = true;
    give_up();
}

static bool open_descriptor(struct kn_reason *why)
{
    if (kn_valgrind(KN_VALGRIND_IS_RUNNING, NULL, 0))
        return kn_decline(why, "Valgrind has no userfaultfd");
    /* With that flag any user may have one. */
    monitor.fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (monitor.fd < 0 && errno == EINVAL)
        return kn_decline(why, "the kernel is older than Linux 5.13");
    if (monitor.fd < 0)
        return kn_decline(why, "userfaultfd is refused: %s", kn_error_text(errno));
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    if (ioctl(monitor.fd, UFFDIO_API, &api) == 0 && fstat(monitor.fd, &monitor.identity) == 0)
        return true;
    close(monitor.fd);
    return kn_decline(why, "this kernel's userfaultfd does not report unmapping");
}

static bool start_thread(struct kn_pages page, struct kn_reason *why)
{
    const bool was_watched = ask_kernel(page) != KN_NOT_WATCHED;
    /* In the other mode, faults on the program's memory would wait for this thread, or fail. */
    if (!register_pages(page))
        return kn_decline(why, "this kernel's userfaultfd has no write-protect mode");
    if (was_watched || ask_kernel(page) != KN_WATCHED)
        return kn_decline(why, "this kernel's userfaultfd does not tell what it watches");
    if (count_areas(1) < 1)
        return kn_decline(why, "/proc does not list the process's mappings");
    monitor.thread_state = STARTING;
    if (!kn_thread_start(&monitor.thread, read_events))
        return kn_decline(why, "no thread can be started");
    while (monitor.thread_state == STARTING)
        kn_futex_wait(&monitor.thread_state, STARTING, KN_SECOND);
    if (monitor.thread_state == READING)
        return true;
    pthread_join(monitor.thread, NULL);
    return kn_decline(why, "close_range is refused");
}

static bool start(struct kn_reason *why)
{
    if (!open_descriptor(why))
        return false;
    const uintptr_t page = (uintptr_t)getpagesize();
    void *memory = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        close(monitor.fd);
        return kn_decline(why, "no memory can be mapped");
    }
    monitor.own_page = (struct kn_pages){(uintptr_t)memory, (uintptr_t)memory + page};
    if (!start_thread(monitor.own_page, why)) {
        struct uffdio_range range = range_of(monitor.own_page);
        ioctl(monitor.fd, UFFDIO_UNREGISTER, &range);
        close(monitor.fd);
        unmap(monitor.own_page);
        return false;
    }
    if (!monitor.handles_forks)
        pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
    monitor.handles_forks = true;
    return true;
}

void kn_unmap_monitor_retain(void)
{
    if (is_forked_child)
        return;
    pthread_mutex_lock(&mutex);
    if (monitor.users++ == 0) {
        monitor.problem = (struct kn_reason){""};
        monitor.has_thread = start(&monitor.problem);
        monitor.is_running = monitor.has_thread;
    }
    pthread_mutex_unlock(&mutex);
}

void kn_unmap_monitor_release(void)
{
    if (is_forked_child)
        return;
    pthread_mutex_lock(&mutex);
    if (--monitor.users == 0 && monitor.has_thread)
        stop();
    pthread_mutex_unlock(&mutex);
}

bool kn_unmap_monitor_is_running(void)
{
    return monitor.is_running;
}

struct kn_reason kn_unmap_monitor_problem(void)
{
    pthread_mutex_lock(&mutex);
    struct kn_reason problem = monitor.problem;
    if (monitor.has_thread && !monitor.is_running)
        kn_decline(&problem, "the program has closed the monitor's descriptor");
    pthread_mutex_unlock(&mutex);
    return problem;
}
