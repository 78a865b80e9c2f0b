#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/thread_sanitizer.h"

static struct kn_log_hooks job = {.rank = -1};

void kn_log_join_job(struct kn_log_hooks hooks)
{
    job = hooks;
}

static void print(const char *text)
{
    struct utsname system;
    uname(&system);
    if (job.rank < 0)
        dprintf(STDERR_FILENO, "koine: %s\n", text);
    else
        dprintf(STDERR_FILENO, "koine: rank %d on %s: %s\n", job.rank, system.nodename, text);
}

void kn_warn(const char *format, ...)
{
    char text[KN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print(text);
}

static _Noreturn void end_job(int status, const char *text, bool shows_stack)
{
    fflush(stdout);
    if (job.flush)
        job.flush();
    const bool is_first = !job.is_first || job.is_first();
    if (is_first)
        print(text);
    if (shows_stack && job.show_stack)
        job.show_stack(status, is_first ? text : NULL);
    /* Ending the job now could kill the first rank before it has said why. */
    if (!is_first)
        sleep(1);
    if (job.abort)
        job.abort(status, text);
    kn_exit_at_once(status);
}

void kn_fatal_status(int status, const char *format, ...)
{
    char text[KN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    end_job(status, text, false);
}

void kn_fatal_in_call(int status, const char *format, ...)
{
    char text[KN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    end_job(status, text, true);
}
