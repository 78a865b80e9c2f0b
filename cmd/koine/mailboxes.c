#include "mailboxes.h"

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
#include "debug/objects.h"
#include "stack_tree.h"
#include "tool/stuck/lines.h"

/* A rank looks at the mailbox once a second, and waits 4 s for each level of the job below it. */
enum { SECONDS_TO_TAKE = 5, SECONDS_TO_ANSWER = 20, MOST_ANSWER_BYTES = 1 << 30 };
enum { LINES_SHOWN = 100 };

static bool is_memfd(const char *path, const char *name)
{
    char target[64] = "";
    return readlink(path, target, sizeof target - 1) > 0 &&
           strcmp(target, kn_pool_format("/memfd:%s (deleted)", name)) == 0;
}

/* Returns -1 if the descriptor no longer holds an open mailbox. */
static int open_mailbox(const char *path, struct kn_query_mailbox *copy)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 ||
        (pread(fd, copy, sizeof *copy, 0) == sizeof *copy && copy->state == KN_MAILBOX_OPEN))
        return fd;
    close(fd);
    return -1;
}

static void add_if_mailbox(struct kn_mailbox_owners *owners, pid_t pid, const char *path)
{
    struct kn_mailbox_owner owner = {.pid = pid, .is_launcher = is_memfd(path, KN_LAUNCH_MAILBOX)};
    struct kn_query_mailbox mailbox;
    int fd = owner.is_launcher || is_memfd(path, "koine") ? open_mailbox(path, &mailbox) : -1;
    if (fd < 0)
        return;
    close(fd);
    owner.path = kn_pool_copy(path);
    owner.ranks = mailbox.ranks;
    owner.job = owner.world = mailbox.job;
    owner.environment = kn_procfs_words(pid, "environ");
    const char *launch = kn_words_value(owner.environment, KN_LAUNCH_VARIABLE);
    if (launch && !owner.is_launcher)
        sscanf(launch, KN_LAUNCH_FORMAT, &owner.job);
    KN_APPEND(owners->items, owners->count) = owner;
}

struct kn_mailbox_owners kn_mailbox_owners_find(void)
{
    struct kn_mailbox_owners owners = {0};
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++) {
        glob_t paths;
        if (kn_procfs_user(*pid) != geteuid() ||
            glob(kn_pool_format("/proc/%d/fd/*", *pid), GLOB_NOSORT, NULL, &paths) != 0)
            continue;
        for (size_t i = 0; i < paths.gl_pathc; i++)
            add_if_mailbox(&owners, *pid, paths.gl_pathv[i]);
        globfree(&paths);
    }
    return owners;
}

static bool sleep_before(int64_t deadline)
{
    usleep(10 * 1000);
    return kn_now() < deadline;
}

static bool await_value(_Atomic uint32_t *word, uint32_t value, int seconds)
{
    /* Pairs with the release store of `answered`. */
    int64_t deadline = kn_now() + seconds * KN_SECOND;
    while (atomic_load_explicit(word, memory_order_acquire) != value)
        if (!sleep_before(deadline))
            return false;
    return true;
}

static void print_report(const struct kn_query_mailbox *mailbox, struct kn_lines *lines,
                         unsigned flags)
{
    const int ranks = mailbox->ranks, nodes = mailbox->nodes;
    kn_lines_resolve(lines);
    if (flags & KN_QUERY_JSON) {
        printf("{\"ranks\": %d, \"nodes\": %d, \"states\": ", ranks, nodes);
        kn_lines_print_json(stdout, lines);
        if (flags & KN_QUERY_STACKS)
            kn_stack_tree_print_json(lines);
        puts("}");
    } else {
        printf("A job of %d rank%s on %d node%s:\n", ranks, ranks > 1 ? "s" : "", nodes,
               nodes > 1 ? "s" : "");
        kn_lines_print(stdout, lines, LINES_SHOWN);
        if (flags & KN_QUERY_STACKS)
            kn_stack_tree_print(lines);
    }
}

/* These two return what went wrong, or NULL. */
static const char *print_answer(const struct kn_mailbox_owner *owner, int fd,
                                const struct kn_query_mailbox *mailbox, unsigned flags)
{
    const off_t offset = (off_t)mailbox->answer_offset;
    const size_t bytes = mailbox->answer_bytes;
    if (!bytes)
        return "its ranks are not between MPI_Init and MPI_Finalize, or did not answer";
    char *text = bytes <= MOST_ANSWER_BYTES ? kn_pool_alloc(bytes, 1) : NULL;
    if (!text || pread(fd, text, bytes, offset) != (ssize_t)bytes)
        return "its answer cannot be read";
    /* Only whole pages are given back, and the answer has its last one to itself. */
    off_t page = getpagesize();
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
              ((off_t)bytes + page - 1) / page * page);
    /* Reading debug information may take long, and others may ask meanwhile. */
    flock(fd, LOCK_UN);
    if (owner->is_launcher) {
        fwrite(text, 1, bytes, stdout);
        return NULL;
    }
    struct kn_lines lines = {0};
    const bool is_valid = kn_lines_unpack(&lines, text, bytes);
    kn_objects_see_as(owner->pid);
    if (is_valid)
        print_report(mailbox, &lines, flags);
    kn_lines_free(&lines);
    return is_valid ? NULL : "its answer cannot be read";
}

static const char *ask_at(const struct kn_mailbox_owner *owner, int fd,
                          struct kn_query_mailbox *mailbox, unsigned flags)
{
    int64_t deadline = kn_now() + SECONDS_TO_ANSWER * KN_SECOND;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0)
        if (!sleep_before(deadline))
            return "another process is asking it, and does not finish";
    uint32_t last = atomic_load_explicit(&mailbox->query, memory_order_relaxed);
    uint32_t query = (last | KN_QUERY_FLAGS) + 1 + flags;
    atomic_store_explicit(&mailbox->query, query, memory_order_relaxed);
    if (!await_value(&mailbox->taken, query, SECONDS_TO_TAKE))
        return "its processes on this host are stopped, or have ended";
    if (!await_value(&mailbox->answered, query, SECONDS_TO_ANSWER))
        return "it took the question, but gave no answer";
    return print_answer(owner, fd, mailbox, flags);
}

static bool ask(const struct kn_mailbox_owner *owner, unsigned flags)
{
    const char *problem = "it has ended";
    struct kn_query_mailbox copy;
    int fd = open_mailbox(owner->path, &copy);
    struct kn_query_mailbox *mailbox =
        mmap(NULL, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mailbox != MAP_FAILED) {
        problem = ask_at(owner, fd, mailbox, flags);
        munmap(mailbox, sizeof *mailbox);
    }
    if (fd >= 0)
        close(fd);
    if (problem)
        warnx("no report from the job of process %d: %s", owner->pid, problem);
    return !problem;
}

/* Each world is asked once, and through its launcher only if none of the job's ranks is here. */
static bool is_redundant(struct kn_mailbox_owners owners, const struct kn_mailbox_owner *owner)
{
    for (const struct kn_mailbox_owner *other = owners.items; other < owners.items + owners.count;
         other++)
        if (owner->is_launcher ? other->job == owner->job && !other->is_launcher
                               : other->world == owner->world && other < owner)
            return true;
    return false;
}

bool kn_mailbox_owners_ask(struct kn_mailbox_owners owners, unsigned flags)
{
    bool all_answered = true;
    for (size_t i = 0; i < owners.count; i++)
        if (!is_redundant(owners, &owners.items[i]))
            all_answered &= ask(&owners.items[i], flags);
    return all_answered;
}
