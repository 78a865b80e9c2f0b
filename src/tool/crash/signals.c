#include "tool/crash/signals.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tool/crash/registers.h"

const struct kn_crash_signal kn_crash_signals[KN_CRASH_SIGNALS] = {
    {SIGSEGV, "Segmentation fault"}, {SIGBUS, "Bus error"}, {SIGFPE, "Floating point exception"},
    {SIGILL, "Illegal instruction"}, {SIGABRT, "Aborted"},
};

static const struct fault {
    int number, code;
    const char *text; /* with the address, where it has a conversion */
} faults[] = {
    {SIGSEGV, SEGV_MAPERR, "used the address 0x%zx, where nothing is mapped"},
    {SIGSEGV, SEGV_ACCERR, "used the address 0x%zx in a way that its protection forbids"},
    {SIGBUS, BUS_ADRALN, "used the address 0x%zx, which is not aligned"},
    {SIGBUS, BUS_ADRERR, "used the address 0x%zx, for which its mapped file has no data or room"},
    {SIGFPE, FPE_INTDIV, "divided an integer by zero"},
    {SIGFPE, FPE_FLTDIV, "divided a floating-point number by zero"},
    {SIGFPE, FPE_FLTOVF, "had a floating-point overflow"},
    {SIGFPE, FPE_FLTUND, "had a floating-point underflow"},
    {SIGFPE, FPE_FLTINV, "made an invalid floating-point operation"},
};

const char *kn_signal_name(int number)
{
    const struct kn_crash_signal *known = kn_crash_signals;
    while (known->number != number)
        known++;
    return known->name;
}

static const struct fault *find_fault(const siginfo_t *info)
{
    for (const struct fault *fault = faults; fault < faults + KN_LENGTH(faults); fault++)
        if (fault->number == info->si_signo && fault->code == info->si_code)
            return fault;
    return NULL;
}

bool kn_signal_recurs(const siginfo_t *info)
{
    /* SI_KERNEL is x86's general protection fault, as for an address that is not canonical. */
    return find_fault(info) || (info->si_signo == SIGSEGV && info->si_code == SI_KERNEL) ||
           ((info->si_signo == SIGFPE || info->si_signo == SIGILL) && info->si_code > 0);
}

bool kn_signal_is_bad_jump(const siginfo_t *info, const ucontext_t *context)
{
    return info->si_signo == SIGSEGV && find_fault(info) && KN_SP(context) &&
           (uintptr_t)info->si_addr == (uintptr_t)KN_PC(context);
}

/* A call or a probe has touched what lies just below the stack, or a large frame has passed that.
 */
static bool is_stack_overflow(const siginfo_t *info, const ucontext_t *context)
{
    enum { BELOW_STACK = 64 << 10 };
    const uintptr_t top = (uintptr_t)KN_SP(context);
    return info->si_signo == SIGSEGV && find_fault(info) && top &&
           (top - (uintptr_t)info->si_addr <= BELOW_STACK ||
            (syscall(SYS_faccessat, -1, top, F_OK) < 0 && errno == EFAULT));
}

void kn_signal_describe(const siginfo_t *info, const ucontext_t *context, char *text, size_t size)
{
    const struct fault *fault = find_fault(info);
    const size_t address = (uintptr_t)info->si_addr;
    *text = '\0';
    if (kn_signal_is_bad_jump(info, context))
        snprintf(text, size, "jumped to the address 0x%zx, where there is no code", address);
    else if (is_stack_overflow(info, context))
        snprintf(text, size, "overflowed its stack; see ulimit -s");
    else if (fault)
        snprintf(text, size, fault->text, address);
    else if (info->si_code == SI_USER && info->si_pid && info->si_pid != getpid())
        snprintf(text, size, "got the signal from process %d", info->si_pid);
}
