/* The handler stops the process's other threads, reports, and then dies of the signal as it first
 * came: at the same instruction, and with the same siginfo. So the exit status and the core file
 * are what they would be without it. */
#include "tool/crash/crash.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/crash_report.h"
#include "base/descriptors.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/settings.h"
#include "base/thread.h"
#include "base/valgrind.h"
#include "debug/python.h"
#include "tool/crash/guard.h"
#include "tool/crash/registers.h"
#include "tool/crash/report.h"
#include "tool/crash/resolver.h"
#include "tool/crash/signals.h"

enum { CAPTURING_SECONDS = 2 };

static pid_t rank_pid; /* a forked child has the handler too, and is no rank */

/* These belong to the thread that reports. */
static struct kn_crash crash;
static siginfo_t *crash_info; /* NULL if the kernel has given none */
static ucontext_t *crash_context;

static void on_signal(int number, siginfo_t *info, void *context);

static void set_handler(int number, int flags)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | flags};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

static void capture(void)
{
    /* Where there is no code, nothing says how to unwind. */
    if (crash_info && kn_signal_is_bad_jump(crash_info, crash_context))
        kn_undo_call(crash_context);
    kn_trace_capture(&crash.trace);
}

static void find_sites(void)
{
    kn_trace_find_sites(&crash.trace, !crash.signal_number);
}

static void print_crash(void)
{
    snprintf(crash.title, sizeof crash.title, "crashed with signal %d (%s)", crash.signal_number,
             kn_signal_name(crash.signal_number));
    if (crash_info)
        kn_signal_describe(crash_info, crash_context, crash.detail, sizeof crash.detail);
    kn_crash_print(&crash);
}

static void print_error(void)
{
    kn_crash_print(&crash);
}

/* They would have died at once, and must not now end the process in some other way. Each takes a
 * signal, and waits in kn_guard_claim(). SIGSEGV would kill a thread of QEMU's own. */
static void stop_other_threads(void)
{
    static _Alignas(struct dirent64) char entries[4096];
    const long own = syscall(SYS_gettid);
    const int tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (long bytes; (bytes = syscall(SYS_getdents64, tasks, entries, sizeof entries)) > 0;) {
        for (char *at = entries; at < entries + bytes; at += ((struct dirent64 *)at)->d_reclen) {
            const long thread = strtol(at + offsetof(struct dirent64, d_name), NULL, 10);
            if (thread && thread != own)
                syscall(SYS_tgkill, rank_pid, thread, SIGBUS);
        }
    }
    close(tasks);
}

/* Lets only the signals through that end a step, and returns the former mask. */
static sigset_t block_all_but_faults(void)
{
    sigset_t mask, former;
    sigfillset(&mask);
    sigdelset(&mask, SIGSEGV);
    sigdelset(&mask, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &mask, &former);
    return former;
}

static void unblock(int number)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, number);
    pthread_sigmask(SIG_UNBLOCK, &mask, NULL);
}

static void report_signal(int number, siginfo_t *info, ucontext_t *context, void *trampoline)
{
    /* Not on the alternate stack, where a second signal would overwrite the first one's frame. */
    set_handler(SIGSEGV, 0);
    set_handler(SIGBUS, 0);
    set_handler(number, 0);
    kn_allow_more_descriptors();
    stop_other_threads();
    kn_guard_use_timer(number);
    const sigset_t mask = block_all_but_faults();
    unblock(number);

    crash.signal_number = number;
    crash.trace.after = trampoline;
    crash_info = info;
    crash_context = context;
    const uintptr_t pc = info ? KN_PC(context) : 0, sp = info ? KN_SP(context) : 0;
    kn_guard_run(capture, CAPTURING_SECONDS);
    if (info) {
        KN_PC(context) = pc;
        KN_SP(context) = sp;
    }
    kn_guard_run_on_own_stack(find_sites, CAPTURING_SECONDS);
    kn_guard_run_on_own_stack(print_crash, KN_REPORTING_SECONDS);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* The process dies as the handler returns, and so with the registers that the signal found. */
static void take_default_action(int number, siginfo_t *info)
{
    signal(number, SIG_DFL);
    if (!info || (!kn_signal_recurs(info) &&
                  syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0))
        raise(number);
}

/* The kernel puts both on the stack, and a handler with one parameter passes neither on. */
static bool are_passed_on(int number, const siginfo_t *info, const ucontext_t *context)
{
    enum { HANDLERS_STACK = 1 << 20 };
    const uintptr_t own = (uintptr_t)__builtin_frame_address(0);
    return (uintptr_t)info - own <= HANDLERS_STACK && (uintptr_t)context - own <= HANDLERS_STACK &&
           info->si_signo == number;
}

/* Whether a handler has returned to this fault with nothing changed. Only its return puts the
 * context's mask in force, so a signal that Linux does not use marks that there. */
static bool has_come_again(const siginfo_t *info, ucontext_t *context)
{
    static _Atomic uint64_t last_fault;
    uint64_t fault = kn_hash_number((uintptr_t)info->si_addr, KN_PC(context));
    for (size_t i = 0; i < KN_LENGTH(KN_INTEGER_REGISTERS(context)); i++)
        fault = kn_hash_number(fault, KN_INTEGER_REGISTERS(context)[i]);
    const bool has_returned = sigismember(&context->uc_sigmask, SIGSTKFLT);
    sigaddset(&context->uc_sigmask, SIGSTKFLT);
    return atomic_exchange(&last_fault, fault) == fault && has_returned;
}

static void die(int number, siginfo_t *info, ucontext_t *context, void *trampoline)
{
    if (getpid() == rank_pid && kn_guard_claim()) {
        report_signal(number, info, context, trampoline);
        /* Another rank's end may have had the launcher send a signal meanwhile. */
        for (int other = 1; info && other < NSIG; other++)
            (other == number ? sigdelset : sigaddset)(&context->uc_sigmask, other);
        /* In case the fault does not come again, as when a mapped file has grown. */
        kn_guard_set_timer(1);
    }
    take_default_action(number, info);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    kn_guard_give_up_step();
    struct sigaction installed;
    sigaction(number, NULL, &installed);
    if (installed.sa_sigaction == on_signal) {
        /* signal() may have put this handler back. */
        die(number, installed.sa_flags & SA_SIGINFO ? info : NULL, context,
            __builtin_return_address(0));
        return;
    }
    /* A later handler has called this one as the former, for want of a way to call the default
     * action. It may still recover from a fault. */
    if (!are_passed_on(number, info, context)) {
        take_default_action(number, NULL);
    } else if (!kn_signal_recurs(info)) {
        take_default_action(number, info);
    } else if (has_come_again(info, context)) {
        die(number, info, context, __builtin_return_address(0));
        /* For the timer, since the rest of that handler may need a thread that is now stopped. */
        unblock(number);
    }
}

/* Another thread's fault comes again after the report, for the handler that it was meant for. */
static void on_fault_during_error(int number)
{
    kn_guard_give_up_step();
    kn_guard_claim();
}

void kn_crash_report_error(int status, const char *message)
{
    if (getpid() != rank_pid || !status || !kn_guard_claim())
        return;
    /* The program's own handlers must not get a step's fault. One of them may be the caller. */
    struct sigaction own = {.sa_handler = on_fault_during_error}, former_segv, former_bus;
    sigaction(SIGSEGV, &own, &former_segv);
    sigaction(SIGBUS, &own, &former_bus);
    kn_allow_more_descriptors();
    kn_guard_use_timer(SIGSEGV);
    const sigset_t mask = block_all_but_faults();
    const bool is_abort = strcmp(kn_call, "MPI_Abort") == 0;
    snprintf(crash.title, sizeof crash.title, "%s %s", is_abort ? "called" : "failed in", kn_call);
    crash.status = status;
    crash.message = message;
    kn_guard_run(capture, CAPTURING_SECONDS);
    kn_guard_run_on_own_stack(find_sites, CAPTURING_SECONDS);
    kn_guard_run_on_own_stack(print_error, KN_REPORTING_SECONDS);
    sigaction(SIGSEGV, &former_segv, NULL);
    sigaction(SIGBUS, &former_bus, NULL);
    kn_guard_release();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* The handler of a stack overflow needs another stack. Later handlers may run there too, so it is
 * large. */
static void add_signal_stack(void)
{
    stack_t present, own = {.ss_size = 1 << 20};
    if (sigaltstack(NULL, &present) != 0 || !(present.ss_flags & SS_DISABLE))
        return;
    own.ss_sp = mmap(NULL, own.ss_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (own.ss_sp != MAP_FAILED)
        sigaltstack(&own, NULL);
}

void kn_crash_start(void)
{
    if (!kn_setting_switch(KOINE_CRASH_REPORT))
        return;
    kn_resolver_prepare();
    kn_python_find();
    rank_pid = getpid();
    /* It prints the stack itself, and would repeat a fault with registers that are not exact. */
    if (kn_valgrind(KN_VALGRIND_IS_RUNNING, NULL, 0))
        return;
    for (int i = 0; i < KN_CRASH_SIGNALS; i++) {
        const int number = kn_crash_signals[i].number;
        struct sigaction present;
        if (sigaction(number, NULL, &present) != 0 || present.sa_handler != SIG_DFL)
            continue;
        if (number == SIGSEGV)
            add_signal_stack();
        set_handler(number, number == SIGSEGV ? SA_ONSTACK : 0);
        /* abort() unblocks its signal, and one from outside is for the program's threads. */
        if (number != SIGABRT)
            kn_thread_allow_signal(number);
    }
}
