/* Messages on standard error, each one line: "koine: rank 1 on n2: ...". */
#pragma once

#include "base/compiler.h"

enum { KN_MESSAGE_BYTES = 4000 };

struct kn_log_hooks {
    int rank;
    /* Whether this process is the first of its node to report a fatal error. */
    bool (*is_first)(void);
    /* Ends the whole job. Standard error may not be seen, so a launcher can show the message. */
    void (*abort)(int status, const char *message);
    /* Writes out what a language other than C has buffered. */
    void (*flush)(void);
    /* Prints where the program is. The message is NULL unless this process has printed it. */
    void (*show_stack)(int status, const char *message);
};

/* Until this is called, messages name no rank and a fatal error ends this process alone. */
void kn_log_join_job(struct kn_log_hooks hooks);

KN_COLD KN_PRINTF(1) void kn_warn(const char *format, ...);

/* Prints the message, and ends the job with that exit status. */
KN_COLD KN_PRINTF(2) _Noreturn void kn_fatal_status(int status, const char *format, ...);
#define kn_fatal(...) kn_fatal_status(1, __VA_ARGS__)
/* The same with the stack, for what the program's present call has asked for or done wrong. */
KN_COLD KN_PRINTF(2) _Noreturn void kn_fatal_in_call(int status, const char *format, ...);
