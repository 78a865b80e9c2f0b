/* The signals of a crash, and what their details mean. */
#pragma once

#include <signal.h>

#include "base/compiler.h"

enum { KN_CRASH_SIGNALS = 5 };

extern const struct kn_crash_signal {
    int number;
    const char *name; /* strsignal() is not for a signal handler */
} kn_crash_signals[KN_CRASH_SIGNALS];

const char *kn_signal_name(int number);

/* Whether an instruction raised it, and will do so again when the handler returns. */
bool kn_signal_recurs(const siginfo_t *info);

/* Whether the thread has jumped to where there is no code. */
bool kn_signal_is_bad_jump(const siginfo_t *info, const ucontext_t *context);

/* What the rank did, such as "divided an integer by zero"; or "" if the signal tells no more. */
void kn_signal_describe(const siginfo_t *info, const ucontext_t *context, char *text, size_t size);
