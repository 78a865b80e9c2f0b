#include "desks.h"

#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/query_mailbox.h"
#include "common/launch.h"
#include "common/pool.h"
#include "common/procfs.h"

/* A rank looks at the desk once a second, and waits 4 s for each level of the job below it. */
enum { SECONDS_TO_TAKE = 5, SECONDS_TO_ANSWER = 20, MOST_ANSWER_BYTES = 1 << 30 };

static bool is_memfd(const char *path, const char *name)
{
    char target[64] = "";
    return readlink(path, target, sizeof target - 1) > 0 &&
           strcmp(target, kn_pool_format("/memfd:%s (deleted)", name)) == 0;
}

/* Returns -1 if the descriptor no longer holds an open desk. */
static int open_desk(const char *path, struct kn_query_mailbox *copy)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 ||
        (pread(fd, copy, sizeof *copy, 0) == sizeof *copy && copy->state == KN_MAILBOX_OPEN))
        return fd;
    close(fd);
    return -1;
}

static void add_if_desk(struct kn_clerks *clerks, pid_t pid, const char *path)
{
    struct kn_clerk clerk = {.pid = pid, .is_launcher = is_memfd(path, KN_LAUNCH_MAILBOX)};
    struct kn_query_mailbox desk;
    int fd = clerk.is_launcher || is_memfd(path, "koine") ? open_desk(path, &desk) : -1;
    if (fd < 0)
        return;
    close(fd);
    clerk.path = kn_pool_copy(path);
    clerk.ranks = desk.ranks;
    clerk.job = clerk.world = desk.job;
    clerk.environment = kn_procfs_words(pid, "environ");
    const char *launch = kn_words_value(clerk.environment, KN_LAUNCH_VARIABLE);
    if (launch && !clerk.is_launcher)
        sscanf(launch, KN_LAUNCH_FORMAT, &clerk.job);
    KN_APPEND(clerks->items, clerks->count) = clerk;
}

struct kn_clerks kn_clerks_find(void)
{
    struct kn_clerks clerks = {0};
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++) {
        glob_t paths;
        if (kn_procfs_user(*pid) != geteuid() ||
            glob(kn_pool_format("/proc/%d/fd/*", *pid), GLOB_NOSORT, NULL, &paths) != 0)
            continue;
        for (size_t i = 0; i < paths.gl_pathc; i++)
            add_if_desk(&clerks, *pid, paths.gl_pathv[i]);
        globfree(&paths);
    }
    return clerks;
}

static bool nap_until(int64_t deadline)
{
    usleep(10 * 1000);
    return kn_now() < deadline;
}

static bool await_value(_Atomic uint32_t *word, uint32_t value, int seconds)
{
    /* Pairs with the release store of `answered`. */
    int64_t deadline = kn_now() + seconds * KN_SECOND;
    while (atomic_load_explicit(word, memory_order_acquire) != value)
        if (!nap_until(deadline))
            return false;
    return true;
}

/* These two return what went wrong, or NULL. */
static const char *print_answer(int fd, off_t offset, size_t bytes)
{
    if (!bytes)
        return "its ranks are not between MPI_Init and MPI_Finalize, or did not answer";
    char *text = bytes <= MOST_ANSWER_BYTES ? kn_pool_alloc(bytes, 1) : NULL;
    if (!text || pread(fd, text, bytes, offset) != (ssize_t)bytes)
        return "its answer cannot be read";
    fwrite(text, 1, bytes, stdout);
    /* Only whole pages are given back, and the answer has its last one to itself. */
    off_t page = getpagesize();
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
              ((off_t)bytes + page - 1) / page * page);
    return NULL;
}

static const char *ask_at(int fd, struct kn_query_mailbox *desk, bool as_json)
{
    int64_t deadline = kn_now() + SECONDS_TO_ANSWER * KN_SECOND;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0)
        if (!nap_until(deadline))
            return "another process is asking it, and does not finish";
    uint32_t last = atomic_load_explicit(&desk->query, memory_order_relaxed);
    uint32_t question = (last | KN_QUERY_JSON) + 1 + (as_json ? KN_QUERY_JSON : 0);
    atomic_store_explicit(&desk->query, question, memory_order_relaxed);
    if (!await_value(&desk->taken, question, SECONDS_TO_TAKE))
        return "its processes on this host are stopped, or have ended";
    if (!await_value(&desk->answered, question, SECONDS_TO_ANSWER))
        return "it took the question, but gave no answer";
    return print_answer(fd, (off_t)desk->answer_offset, desk->answer_bytes);
}

static bool ask(const struct kn_clerk *clerk, bool as_json)
{
    const char *problem = "it has ended";
    struct kn_query_mailbox copy;
    int fd = open_desk(clerk->path, &copy);
    struct kn_query_mailbox *desk =
        mmap(NULL, sizeof *desk, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (desk != MAP_FAILED) {
        problem = ask_at(fd, desk, as_json);
        munmap(desk, sizeof *desk);
    }
    if (fd >= 0)
        close(fd);
    if (problem)
        warnx("no report from the job of process %d: %s", clerk->pid, problem);
    return !problem;
}

/* Each world is asked once, and through its launcher only if none of the job's ranks is here. */
static bool is_spare(struct kn_clerks clerks, const struct kn_clerk *clerk)
{
    for (const struct kn_clerk *other = clerks.items; other < clerks.items + clerks.count; other++)
        if (clerk->is_launcher ? other->job == clerk->job && !other->is_launcher
                               : other->world == clerk->world && other < clerk)
            return true;
    return false;
}

bool kn_clerks_ask(struct kn_clerks clerks, bool as_json)
{
    bool all_answered = true;
    for (size_t i = 0; i < clerks.count; i++)
        if (!is_spare(clerks, &clerks.items[i]))
            all_answered &= ask(&clerks.items[i], as_json);
    return all_answered;
}
