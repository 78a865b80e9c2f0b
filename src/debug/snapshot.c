/* /proc tells where a blocked thread is, and its stack is copied while it stays there.
 *
 * A running thread must take its own snapshot, in a signal handler. A signal that is sent to it
 * might arrive just as it blocks, and end that system call with EINTR. So the signal comes from a
 * timer on the thread's time in user mode, which expires only while it runs its own code. */
#include "debug/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/thread.h"

/* Few programs use it, and it is ignored by default, so one that comes late does no harm. */
enum { SIGNAL = SIGURG, NO_TIMER = -1 };

#define PATIENCE KN_SECOND
#define BETWEEN_LOOKS (2 * KN_MILLISECOND)

struct target {
    struct kn_snapshot *snapshot;
    pthread_t thread;
    int timer;
    /* Whoever sets it, the handler or the caller, takes the snapshot. */
    atomic_bool is_claimed;
    atomic_bool is_done;
};

struct survey {
    int memory;
    struct target *targets;
    size_t count;
    bool has_handler;
};

/* The survey's memory is freed only once this is NULL and no handler runs. */
static struct survey *_Atomic present;
static atomic_int running_handlers;

static bool add_script_frame(const struct kn_python_frame *frame, void *context)
{
    struct kn_script_stack *stack = context;
    stack->frames[stack->depth++] = *frame;
    return stack->depth < KN_MOST_SCRIPT_FRAMES;
}

void kn_script_stack_take(pthread_t thread, struct kn_script_stack *stack)
{
    stack->depth = 0;
    kn_python_walk(thread, add_script_frame, stack);
}

static void copy_stacks(const struct survey *survey, const struct target *target)
{
    struct kn_snapshot *snapshot = target->snapshot;
    const ssize_t bytes =
        pread(survey->memory, snapshot->stack, sizeof snapshot->stack, (off_t)snapshot->sp);
    snapshot->bytes = KN_MAX(bytes, 0);
    kn_script_stack_take(target->thread, &snapshot->script);
}

static void copy_registers(const mcontext_t *context, struct kn_snapshot *snapshot)
{
#if defined(__x86_64__)
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    snapshot->register_count = KN_LENGTH(order);
    for (size_t i = 0; i < KN_LENGTH(order); i++)
        snapshot->registers[i] = context->gregs[order[i]];
    snapshot->pc = context->gregs[REG_RIP];
    snapshot->sp = context->gregs[REG_RSP];
#elif defined(__aarch64__)
    snapshot->register_count = KN_LENGTH(context->regs);
    memcpy(snapshot->registers, context->regs, sizeof context->regs);
    snapshot->pc = context->pc;
    snapshot->sp = context->sp;
#endif
}

static void take_own(int signal, siginfo_t *info, void *context)
{
    const int former_errno = errno;
    running_handlers++;
    const struct survey *survey = present;
    const pid_t tid = (pid_t)syscall(SYS_gettid);
    for (size_t i = 0; survey && i < survey->count; i++) {
        struct target *target = &survey->targets[i];
        if (target->snapshot->tid != tid || atomic_exchange(&target->is_claimed, true))
            continue;
        copy_registers(&((const ucontext_t *)context)->uc_mcontext, target->snapshot);
        copy_stacks(survey, target);
        target->is_done = true;
    }
    running_handlers--;
    errno = former_errno;
}

static bool install_handler(void)
{
    struct sigaction former,
        own = {.sa_sigaction = take_own, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&own.sa_mask);
    return sigaction(SIGNAL, NULL, &former) == 0 && former.sa_handler == SIG_DFL &&
           sigaction(SIGNAL, &own, NULL) == 0;
}

/* That also discards a pending signal. The program may have installed its own meanwhile. */
static void remove_handler(void)
{
    struct sigaction now;
    if (sigaction(SIGNAL, NULL, &now) == 0 && now.sa_sigaction == take_own)
        sigaction(SIGNAL, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static FILE *open_file_of(pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", tid, name);
    return fopen(path, "re");
}

/* Such a thread might take the signal from a signalfd, or within ppoll(). */
static bool blocks_signal(pid_t tid)
{
    unsigned long long mask = ~0ULL;
    char line[256];
    FILE *status = open_file_of(tid, "status");
    while (status && fgets(line, sizeof line, status) && sscanf(line, "SigBlk: %llx", &mask) != 1)
        continue;
    if (status)
        fclose(status);
    return mask >> (SIGNAL - 1) & 1;
}

/* glibc has no name for the clock, and before 2.34 keeps these calls in a library of their own. */
static void set_timer(struct survey *survey, struct target *target)
{
    enum { OF_THREAD = 4, USER_TIME = 1 };
    const pid_t tid = target->snapshot->tid;
    if (target->timer != NO_TIMER || blocks_signal(tid) ||
        !(survey->has_handler = survey->has_handler || install_handler()))
        return;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL};
    event._sigev_un._tid = tid;
    const clockid_t clock = (clockid_t)(~(unsigned)tid << 3 | OF_THREAD | USER_TIME);
    if (syscall(SYS_timer_create, clock, &event, &target->timer) == 0)
        syscall(SYS_timer_settime, target->timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1},
                NULL);
}

static void delete_timer(struct target *target)
{
    if (target->timer != NO_TIMER)
        syscall(SYS_timer_delete, target->timer);
    target->timer = NO_TIMER;
}

/* "running", or numbers that end with the stack pointer and the program counter. */
struct whereabouts {
    char text[256];
};

static struct whereabouts whereabouts_of(pid_t tid)
{
    struct whereabouts place = {""};
    FILE *file = open_file_of(tid, "syscall");
    if (file) {
        place.text[fread(place.text, 1, sizeof place.text - 1, file)] = '\0';
        fclose(file);
    }
    return place;
}

static void take_if_blocked(const struct survey *survey, struct target *target)
{
    struct kn_snapshot *snapshot = target->snapshot;
    const struct whereabouts place = whereabouts_of(snapshot->tid);
    const char *last = strrchr(place.text, ' ');
    const char *previous = last ? memrchr(place.text, ' ', last - place.text) : NULL;
    if (!previous || atomic_exchange(&target->is_claimed, true))
        return;
    snapshot->sp = strtoull(previous, NULL, 16);
    copy_stacks(survey, target);
    const bool has_stayed = strcmp(place.text, whereabouts_of(snapshot->tid).text) == 0;
    snapshot->pc = has_stayed ? strtoull(last, NULL, 16) : 0;
    /* It is no longer needed, or its signal may have found the snapshot claimed. */
    delete_timer(target);
    target->is_done = target->is_claimed = has_stayed;
}

/* Says whether all are done. */
static bool look(struct survey *survey)
{
    bool are_done = true;
    for (struct target *at = survey->targets; at < survey->targets + survey->count; at++) {
        if (!at->is_done)
            take_if_blocked(survey, at);
        if (!at->is_done)
            set_timer(survey, at);
        are_done &= at->is_done;
    }
    return are_done;
}

/* The kernel knows the address of each thread's list of robust mutexes, which glibc keeps at a
 * fixed distance from its pthread_t. */
static pthread_t pthread_of(pid_t tid)
{
    uintptr_t own = 0, other = 0;
    size_t bytes;
    syscall(SYS_get_robust_list, 0, &own, &bytes);
    syscall(SYS_get_robust_list, tid, &other, &bytes);
    return other ? pthread_self() + other - own : 0;
}

static bool is_wanted(pid_t tid, const pid_t *skipped, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (skipped[i] == tid)
            return false;
    return tid > 0 &&
           strcmp(kn_first_line("/proc/self/task/%d/comm", tid).text, KN_THREAD_NAME) != 0;
}

static struct kn_snapshot *list_threads(struct survey *survey, const pid_t *skipped, size_t count)
{
    const size_t room = kn_thread_count() + 1;
    struct kn_snapshot *snapshots = kn_allocate(room, sizeof *snapshots);
    survey->targets = kn_allocate(room, sizeof *survey->targets);
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; folder && survey->count < room && (entry = readdir(folder));) {
        const pid_t tid = atoi(entry->d_name);
        if (!is_wanted(tid, skipped, count))
            continue;
        snapshots[survey->count].tid = tid;
        survey->targets[survey->count] = (struct target){
            .snapshot = &snapshots[survey->count], .thread = pthread_of(tid), .timer = NO_TIMER};
        survey->count++;
    }
    if (folder)
        closedir(folder);
    return snapshots;
}

size_t kn_snapshots_take(const pid_t *skipped, size_t skipped_count, struct kn_snapshot **out)
{
    struct survey survey = {.memory = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC)};
    *out = list_threads(&survey, skipped, skipped_count);
    present = &survey;
    for (const int64_t deadline = kn_now() + PATIENCE; !look(&survey) && kn_now() < deadline;)
        usleep(BETWEEN_LOOKS / KN_MICROSECOND);

    for (size_t i = 0; i < survey.count; i++)
        delete_timer(&survey.targets[i]);
    if (survey.has_handler)
        remove_handler();
    present = NULL;
    while (running_handlers)
        usleep(BETWEEN_LOOKS / KN_MICROSECOND);
    /* A script's outer frames are right even if it runs meanwhile. */
    for (size_t i = 0; i < survey.count; i++)
        if (!survey.targets[i].is_done)
            kn_script_stack_take(survey.targets[i].thread, &(*out)[i].script);
    if (survey.memory >= 0)
        close(survey.memory);
    free(survey.targets);
    return survey.count;
}
