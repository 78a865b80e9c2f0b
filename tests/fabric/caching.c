/* The registration cache by itself, against pinning.h. Usage: caching CASE [REFUSED_CALL] */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/fork.h"
#include "base/thread.h"
#include "fabric/pinning.h"
#include "transport/fabric/registration_budget.h"
#include "transport/fabric/unmap_monitor.h"
#include "wireup/wireup.h"

/* For older headers. */
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

__typeof__(kn_job) kn_job = {.local_size = 1};

enum { BYTES = 256 << 10 };

static size_t page;

/* A page that is of interest, and how often forget() has named it. */
static char *_Atomic noted;
static atomic_int times_forgotten;

static void forget(void *base, size_t bytes)
{
    times_forgotten += (uintptr_t)noted - (uintptr_t)base < bytes;
}

static void request_trim(void *owner)
{
    __atomic_add_fetch(&((struct nic *)owner)->trim_requests, 1, __ATOMIC_RELAXED);
}

static void open_nic(struct nic *nic)
{
    const struct kn_registration_calls calls = {pin, unpin, forget, request_trim};
    nic->cache = kn_registration_cache_create(&calls, nic);
}

static void close_nic(struct nic *nic)
{
    kn_registration_cache_destroy(nic->cache);
    CHECK_EQUAL(nic->live, 0);
}

static struct buffer new_buffer(size_t bytes)
{
    struct buffer buffer = {.bytes = bytes};
    map_anonymous(&buffer);
    return buffer;
}

static void stamp(char *base, size_t bytes)
{
    static _Atomic uint64_t stamps;
    const uint64_t value = ++stamps;
    for (size_t at = 0; at + sizeof value <= bytes; at += 1024)
        memcpy(base + at, &value, sizeof value);
}

/* Says whether that took a registration. */
static bool use(struct nic *nic, char *base, size_t bytes, unsigned access)
{
    const int before = nic->registrations;
    struct kn_registration *registration = kn_registration_acquire(nic->cache, base, bytes, access);
    CHECK(registration && (registration->access & access) == access);
    CHECK_THAT(nic->only_counts || reads_alike(registration, base, bytes), "stale pages");
    kn_registration_release(registration);
    return nic->registrations != before;
}

static bool send_from(struct nic *nic, struct buffer buffer)
{
    stamp(buffer.base, buffer.bytes);
    return use(nic, buffer.base, buffer.bytes, SENDING);
}

/* Without this, the other cases could not fail. */
static void nic_keeps_old_pages(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES);
    struct kn_registration *held = kn_registration_acquire(nic->cache, buffer.base, BYTES, SENDING);
    stamp(buffer.base, BYTES);
    CHECK(reads_alike(held, buffer.base, BYTES));
    by_dontneed(&buffer);
    CHECK(!reads_alike(held, buffer.base, BYTES));
    /* What is in use outlives its entry. */
    CHECK(send_from(nic, buffer));
    CHECK_EQUAL(nic->live, 2);
    kn_registration_release(held);
    CHECK_EQUAL(nic->live, 1);
}

static void reuse(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES);
    CHECK(use(nic, buffer.base + page + 1, page, SENDING));
    CHECK(send_from(nic, buffer));
    CHECK_EQUAL(nic->live, 1);
    for (size_t i = 0; i < 100; i++)
        CHECK(!use(nic, buffer.base + 999 * i, BYTES - 2000 * i, i % 2 ? SENDING : RECEIVING));
    CHECK_EQUAL(kn_registration_total(KN_REGISTRATION_HITS), 100);
    CHECK_EQUAL(kn_registration_total(KN_REGISTRATION_MISSES), 2);
    unmap(&buffer);
    kn_registration_cache_trim(nic->cache);
    CHECK_EQUAL(nic->live, 0);
    CHECK_EQUAL(kn_registration_total(KN_REGISTRATION_INVALIDATIONS), 1);
}

static void static_and_stack(struct nic *nic)
{
    static char array[BYTES];
    extern char edata[];
    char local[BYTES] = "";
    /* The first begins in the last page of the program's file. */
    const size_t bytes = 2 * page;
    struct kn_registration *first = kn_registration_acquire(nic->cache, edata, bytes, SENDING);
    CHECK(first->is_cached);
    kn_registration_release(first);
    const struct buffer buffers[] = {{array, BYTES, -1}, {local, BYTES, -1}};
    for (int i = 0; i < 2; i++)
        CHECK(send_from(nic, buffers[i]) && !send_from(nic, buffers[i]));
}

static void each_remapping(struct nic *nic)
{
    for (const struct remapping *way = remappings; way < remappings + REMAPPINGS; way++) {
        printf("%s\n", way->name);
        fflush(stdout);
        /* A cache remembers for a while what it could not watch. */
        close_nic(nic);
        open_nic(nic);
        struct buffer buffer = {.bytes = BYTES};
        way->create(&buffer);
        for (int round = 0; round < 3; round++) {
            send_from(nic, buffer);
            const bool is_cached = way->watchers & KOINE && kn_unmap_monitor_is_running();
            CHECK_EQUAL(send_from(nic, buffer), !is_cached);
            way->remap(&buffer);
        }
        way->destroy(&buffer);
    }
}

/* It is read as the shared zero page, which the first write replaces without an event. */
static void read_only(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES);
    CHECK(mprotect(buffer.base, BYTES, PROT_READ) == 0);
    use(nic, buffer.base, BYTES, SENDING);
    CHECK(!kn_registration_acquire(nic->cache, buffer.base, BYTES, RECEIVING));
    CHECK(mprotect(buffer.base, BYTES, READ_WRITE) == 0);
    CHECK(send_from(nic, buffer));
}

static void unregistrable(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES), locked = new_buffer(BYTES);
    CHECK(mprotect(locked.base, BYTES, PROT_READ) == 0);
    for (int i = 0; i < 4; i++) {
        CHECK(!kn_registration_acquire(nic->cache, locked.base, BYTES, RECEIVING));
        CHECK_EQUAL(send_from(nic, buffer), i == 0);
    }
}

static void node_memory(struct nic *nic)
{
    const int fd = memfd_create("koine", 0);
    CHECK(ftruncate(fd, BYTES) == 0);
    struct buffer buffer = {NULL, BYTES, fd};
    for (int round = 0; round < 3; round++) {
        buffer.base = mapped(mmap(buffer.base, BYTES, READ_WRITE, MAP_SHARED, fd, 0));
        CHECK(send_from(nic, buffer) && !send_from(nic, buffer));
        by_madv_remove(&buffer);
        CHECK(send_from(nic, buffer));
        unmap(&buffer);
        by_punching(&buffer);
    }
}

static void *send_from_stack(void *nic)
{
    char local[BYTES] = "";
    send_from(nic, (struct buffer){local, BYTES, -1});
    return NULL;
}

/* The C library discards an ended thread's stack, and gives it to the next. */
static void thread_stacks(struct nic *nic)
{
    for (int i = 0; i < 5; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, send_from_stack, nic) == 0);
        pthread_join(thread, NULL);
    }
}

/* A new area that another buffer has had watched must not vouch for the entry of an old one. */
static void silent_replacement(struct nic *nic)
{
    struct buffer both = new_buffer((size_t)2 * BYTES);
    const struct buffer first = {both.base, BYTES, -1}, second = {middle(&both), BYTES, -1};
    send_from(nic, first);
    attach_segment(&both);
    by_fixed_mmap(&both);
    send_from(nic, second);
    CHECK(send_from(nic, first));
}

static void many_events(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES), other = new_buffer(4 * page);
    send_from(nic, buffer);
    send_from(nic, other);
    by_dontneed(&buffer);
    for (int i = 0; i < 5000; i++)
        by_dontneed(&other);
    CHECK(send_from(nic, buffer) && !send_from(nic, buffer));
}

/* It stays watched where it goes, outside all that was watched before. */
static void many_events_after_a_move(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES), other = new_buffer(4 * page);
    send_from(nic, buffer);
    send_from(nic, other);
    char *far = mapped(mmap(NULL, 1 << 30, PROT_NONE, ANONYMOUS, -1, 0));
    buffer.base = mapped(mremap(buffer.base, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, far));
    CHECK(send_from(nic, buffer) && !send_from(nic, buffer));
    by_dontneed(&buffer);
    for (int i = 0; i < 5000; i++)
        by_dontneed(&other);
    CHECK(send_from(nic, buffer));
}

/* Overlapping buffers in one arena, of which random parts are replaced. */
static void random_ranges(struct nic *nic)
{
    enum { PAGES = 96 };
    const struct buffer arena = new_buffer(PAGES * page);
    uint64_t seed = 15;
    for (int i = 0; i < 4000; i++) {
        const size_t first = (size_t)random_below(&seed, PAGES - 12);
        struct buffer part = {arena.base + first * page, (1 + random_below(&seed, 12)) * page, -1};
        const int action = random_below(&seed, 24);
        if (action == 0)
            by_fixed_mmap(&part);
        else if (action == 1)
            by_raw_system_call(&part);
        else
            send_from(nic, part);
    }
    CHECK(kn_registration_total(KN_REGISTRATION_HITS) > 1000);
}

/* The threads get each other's addresses, often before the unmapping has been reported. */
static void *race(void *unused)
{
    struct nic nic = {0};
    open_nic(&nic);
    for (int i = 0; i < 1500; i++) {
        struct buffer buffer = new_buffer(4 * page);
        send_from(&nic, buffer);
        if (i % 3 == 0)
            by_dontneed(&buffer);
        send_from(&nic, buffer);
        unmap(&buffer);
    }
    close_nic(&nic);
    return NULL;
}

static void races(struct nic *nic)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, race, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    CHECK(kn_registration_total(KN_REGISTRATION_HITS) > 0);
}

static void *unmap_slowly(void *buffer)
{
    unmap(buffer);
    return NULL;
}

/* The address is free again early in a long munmap, and its event comes only at the end. */
static void unreported_unmapping(struct nic *nic)
{
    for (int i = 0; i < 20; i++) {
        struct buffer large = new_buffer(16 << 20), start = {large.base, BYTES, -1};
        memset(large.base, 1, large.bytes);
        send_from(nic, start);
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, unmap_slowly, &large) == 0);
        while (mmap(start.base, BYTES, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) !=
               start.base)
            sched_yield();
        CHECK(send_from(nic, start));
        pthread_join(thread, NULL);
        unmap(&start);
    }
}

static void keep_from_children(struct kn_registration *registration)
{
    CHECK(madvise(registration->base, registration->bytes, MADV_DONTFORK) == 0);
}

static void mremap_of_the_whole(struct nic *nic)
{
    for (int splits = 0; splits < 2; splits++) {
        struct buffer buffer = new_buffer(BYTES);
        stamp(buffer.base, BYTES);
        nic->on_register = splits ? keep_from_children : NULL;
        CHECK(use(nic, middle(&buffer), page, SENDING));
        CHECK(!use(nic, middle(&buffer), page, SENDING));
        CHECK(madvise(middle(&buffer), page, MADV_DOFORK) == 0);
        mapped(mremap(buffer.base, BYTES, (size_t)8 * BYTES, MREMAP_MAYMOVE));
    }
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    fclose(maps);
    return lines;
}

/* Unwatched, these would all be one area. */
static void many_mappings(struct nic *nic)
{
    nic->only_counts = true;
    for (int i = 0; i < 12000; i++)
        send_from(nic, new_buffer(page));
    CHECK(count_mappings() < 9000);
    CHECK(nic->live > 1000 && nic->live <= 1024);
}

/* The setting is 1M. */
static void least_recently_used(struct nic *nic)
{
    struct buffer buffers[5];
    for (int i = 0; i < 5; i++) {
        buffers[i] = new_buffer(BYTES);
        CHECK(send_from(nic, buffers[i]));
        CHECK(!send_from(nic, buffers[0]));
    }
    CHECK_EQUAL(nic->pinned, 1 << 20);
    CHECK(!send_from(nic, buffers[2]) && send_from(nic, buffers[1]));
    /* What could never fit displaces nothing. */
    struct buffer large = new_buffer(2 << 20);
    close_nic(nic);
    *nic = (struct nic){.only_counts = true};
    open_nic(nic);
    CHECK(send_from(nic, buffers[0]) && send_from(nic, large) && send_from(nic, large));
    CHECK(!send_from(nic, buffers[0]));
}

/* The setting is 1M. */
static void idle_cache(struct nic *nic)
{
    struct nic idle = {0};
    open_nic(&idle);
    struct buffer buffers[4];
    for (int i = 0; i < 4; i++) {
        send_from(&idle, new_buffer(BYTES));
        buffers[i] = new_buffer(BYTES);
    }
    for (int share = 2; share <= 4; share += 2) {
        for (int i = 0; i < share; i++)
            send_from(nic, buffers[i]);
        CHECK_EQUAL(idle.trim_requests, share / 2);
        CHECK(nic->pinned + idle.pinned <= 1 << 20);
        if (share == 4)
            usleep(1100 * 1000);
        kn_registration_cache_trim(idle.cache);
        CHECK_EQUAL(idle.live, 4 - share);
        for (int i = 0; i < 2 * share; i++)
            CHECK(!send_from(nic, buffers[i % share]) || i < share);
    }
    close_nic(&idle);
}

static void giving_way(struct nic *nic)
{
    struct nic other = {0};
    open_nic(&other);
    send_from(&other, new_buffer(BYTES));
    nic->limit = (size_t)3 * BYTES;
    struct kn_registration *held[3];
    for (int i = 0; i < 10; i++)
        CHECK(send_from(nic, new_buffer(BYTES)));
    CHECK_EQUAL(nic->live, 3);
    for (int i = 0; i < 3; i++)
        CHECK(held[i] =
                  kn_registration_acquire(nic->cache, new_buffer(BYTES).base, BYTES, SENDING));
    CHECK_EQUAL(other.trim_requests, 0);
    CHECK(!kn_registration_acquire(nic->cache, new_buffer(BYTES).base, BYTES, SENDING));
    CHECK_EQUAL(other.trim_requests, 1);
    kn_registration_cache_trim(other.cache);
    CHECK_EQUAL(other.live, 0);
    CHECK(!kn_registration_cache_flush(nic->cache));
    kn_registration_release(held[0]);
    CHECK(kn_registration_cache_flush(nic->cache));
    CHECK_EQUAL(kn_registration_cached_bytes(), 2 * BYTES);
    close_nic(&other);
}

static void print_limit(struct nic *nic)
{
    printf("%zu\n", kn_registration_budget_limit());
}

static void expect_forgotten(struct kn_registration *registration)
{
    CHECK(times_forgotten > 0);
    times_forgotten = 0;
}

static void forgetting(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES);
    noted = buffer.base;
    nic->on_register = expect_forgotten;
    CHECK(send_from(nic, buffer) && !send_from(nic, buffer));
    /* That would take the new registration out of the library's cache. */
    CHECK_EQUAL(times_forgotten, 0);
    /* The first cache has not looked since the change. */
    struct nic other = {.on_register = expect_forgotten};
    open_nic(&other);
    map_file_as(&buffer, MAP_SHARED | MAP_FIXED);
    CHECK(send_from(&other, buffer));
    other.on_register = NULL;
    CHECK(send_from(&other, buffer));
    CHECK_EQUAL(times_forgotten, 0);
    close_nic(&other);
}

static bool take_for_own_userfaultfd(struct buffer buffer)
{
    const int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    CHECK(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    struct uffdio_register request = {.range = {(uintptr_t)buffer.base, buffer.bytes},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(fd, UFFDIO_REGISTER, &request) == 0;
}

static void other_userfaultfd(struct nic *nic)
{
    struct buffer ours = new_buffer(BYTES), theirs = new_buffer(BYTES);
    CHECK(take_for_own_userfaultfd(theirs));
    CHECK(send_from(nic, ours) && !send_from(nic, ours));
    CHECK(send_from(nic, theirs));
    by_dontneed(&theirs);
    CHECK(send_from(nic, theirs));
    close_nic(nic);
    CHECK(!take_for_own_userfaultfd(theirs) && take_for_own_userfaultfd(ours));
    open_nic(nic);
}

static int find_userfaultfd(void)
{
    for (int fd = 0; fd < 100; fd++) {
        char path[64], target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "userfaultfd"))
            return fd;
    }
    return -1;
}

static void closed_descriptor(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES);
    send_from(nic, buffer);
    int ends[2];
    const int fd = find_userfaultfd();
    CHECK(pipe(ends) == 0 && dup2(ends[0], fd) == fd && write(ends[1], "x", 1) == 1);
    for (int i = 0; i < 3; i++) {
        by_dontneed(&buffer);
        CHECK(send_from(nic, buffer));
    }
    CHECK(strstr(kn_unmap_monitor_problem().text, "closed"));
    close_nic(nic);
    CHECK_EQUAL(read(fd, &(char){0}, 1), 1);
    unmap(&buffer);
    open_nic(nic);
}

static void children(struct nic *nic)
{
    struct buffer buffer = new_buffer(BYTES);
    send_from(nic, buffer);
    kn_detect_forks();
    int status, ends[2];
    if (fork() == 0) {
        unmap(&buffer);
        kn_registration_cache_trim(nic->cache);
        kn_registration_cache_destroy(nic->cache);
        _exit(find_userfaultfd() >= 0 || nic->live != 1);
    }
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(send_from(nic, buffer) && !send_from(nic, buffer));
    /* This one runs no handlers, and so keeps the descriptor. */
    CHECK(pipe(ends) == 0);
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
        syscall(SYS_close, ends[1]);
        syscall(SYS_exit_group, syscall(SYS_read, ends[0], &status, 1));
    }
    close_nic(nic);
    unmap(&buffer);
    close(ends[1]);
    CHECK(wait(&status) > 0 && status == 0);
    open_nic(nic);
}

static void leaves_nothing(struct nic *nic)
{
    const int threads = kn_thread_count();
    CHECK(find_userfaultfd() >= 0);
    close_nic(nic);
    CHECK(find_userfaultfd() < 0);
    /* A thread is listed for a moment after it has been joined. */
    for (int i = 0; kn_thread_count() != threads - 1; i++)
        CHECK(i < 5000 && usleep(1000) == 0);
    open_nic(nic);
}

static void not_running(struct nic *nic)
{
    CHECK(!kn_unmap_monitor_is_running());
    CHECK(find_userfaultfd() < 0);
    struct buffer buffer = new_buffer(BYTES);
    noted = buffer.base;
    CHECK(send_from(nic, buffer) && send_from(nic, buffer));
    CHECK_EQUAL(nic->live, 0);
    CHECK_EQUAL(times_forgotten, 0);
    printf("%d threads: %s\n", kn_thread_count(), kn_unmap_monitor_problem().text);
}

/* As a container does, or a kernel that is too old. */
static void refuse(const char *name)
{
    static const struct {
        const char *name;
        /* `request` is the low 16 bits of an ioctl's. */
        unsigned call, request, error;
    } calls[] = {
        {"userfaultfd", SYS_userfaultfd, 0, EPERM},
        {"close_range", SYS_close_range, 0, ENOSYS},
        {"register", SYS_ioctl, UFFDIO_REGISTER & 0xffff, EINVAL},
        {"continue", SYS_ioctl, UFFDIO << 8 | 7, EINVAL},
        {"query", SYS_ioctl, 'f' << 8 | 17, ENOTTY},
    };
    size_t i = 0;
    while (strcmp(calls[i].name, name) != 0)
        CHECK(++i < KN_LENGTH(calls));
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, calls[i].request ? 0xffff : 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].request, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | calls[i].error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {KN_LENGTH(code), code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void print_problem(struct nic *nic)
{
    printf("%s", kn_unmap_monitor_problem().text);
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(struct nic *nic);
} cases[] = {
    CASE(nic_keeps_old_pages),
    CASE(reuse),
    CASE(static_and_stack),
    CASE(each_remapping),
    CASE(read_only),
    CASE(unregistrable),
    CASE(node_memory),
    CASE(thread_stacks),
    CASE(silent_replacement),
    CASE(many_events),
    CASE(many_events_after_a_move),
    CASE(random_ranges),
    CASE(races),
    CASE(unreported_unmapping),
    CASE(mremap_of_the_whole),
    CASE(many_mappings),
    CASE(least_recently_used),
    CASE(idle_cache),
    CASE(giving_way),
    CASE(print_limit),
    CASE(forgetting),
    CASE(other_userfaultfd),
    CASE(closed_descriptor),
    CASE(children),
    CASE(leaves_nothing),
    CASE(not_running),
    CASE(print_problem),
};

int main(int argc, char **argv)
{
    page = (size_t)getpagesize();
    if (argc > 2)
        refuse(argv[2]);
    size_t i = 0;
    while (strcmp(cases[i].name, argv[1]) != 0)
        CHECK(++i < KN_LENGTH(cases));
    struct nic nic = {0};
    open_nic(&nic);
    cases[i].run(&nic);
    close_nic(&nic);
    return 0;
}
