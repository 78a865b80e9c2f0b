#include "tool/crash/resolver.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/crash_report.h"
#include "base/prefix.h"
#include "base/settings.h"
#include "debug/objects.h"
#include "wireup/stream.h"

enum { MOST_INLINED = 32 };

static char command[PATH_MAX];
/* Tools that the environment would load must not run in the resolver. */
static char *environment[2];

void kn_resolver_prepare(void)
{
    snprintf(command, sizeof command, "%s/bin/koine", kn_prefix() ?: "/nonexistent");
    const char *folders = kn_env("LD_LIBRARY_PATH");
    if (folders && asprintf(environment, "LD_LIBRARY_PATH=%s", folders) < 0)
        *environment = NULL;
}

struct listing {
    char *text;
    size_t length;
    int frames;
    bool is_full;
};

static void add_line(struct listing *listing, const char *line)
{
    if (listing->is_full)
        return;
    listing->is_full = listing->length + strlen(line) + 16 > KN_STACK_TEXT_BYTES;
    char *end = stpcpy(listing->text + listing->length, "  ");
    for (const char *at = listing->is_full ? KN_TRACE_GOES_ON : line; *at; at++)
        *end++ = (char)((unsigned char)*at < ' ' ? '?' : *at);
    listing->length = (size_t)(stpcpy(end, "\n") - listing->text);
}

static void add_frame(struct listing *listing, const struct kn_source *frame, const char *site)
{
    char line[sizeof *frame + 64];
    const int number = listing->frames++;
    if (frame->line)
        snprintf(line, sizeof line, "#%d %s at %s:%d", number, frame->function, frame->file,
                 frame->line);
    else if (strstr(site, frame->function) && strstr(frame->function, "0x"))
        snprintf(line, sizeof line, "#%d %s", number, site);
    else
        snprintf(line, sizeof line, "#%d %s in %s", number, frame->function, site);
    add_line(listing, line);
}

static void list_site(struct listing *listing, const char *site, bool uses_elfutils)
{
    static struct kn_source frames[MOST_INLINED];
    int count = 1;
    if (strcmp(site, KN_TRACE_REPEATS) == 0 || strcmp(site, KN_TRACE_GOES_ON) == 0) {
        add_line(listing, site);
        return;
    }
    if (uses_elfutils)
        count = kn_site_frames(site, frames, MOST_INLINED);
    else
        kn_site_symbol(site, frames);
    for (int i = 0; i < count; i++)
        add_frame(listing, &frames[i], site);
}

void kn_resolver_run(char **arguments)
{
    static char text[KN_STACK_TEXT_BYTES];
    /* The other signals stay blocked, so that a launcher which ends the job does not end this. */
    sigset_t timeout;
    sigemptyset(&timeout);
    sigaddset(&timeout, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &timeout, NULL);
    alarm(KN_RESOLVING_SECONDS);
    /* Its core file could replace the rank's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    kn_objects_see_as(getppid());
    struct listing listing = {.text = text};
    for (char **site = arguments + 1; *site; site++)
        list_site(&listing, *site, true);
    _exit(!kn_stream_write(atoi(*arguments), text, listing.length + 1, KN_NEVER));
}

/* Without file actions, posix_spawn() allocates nothing and runs no handler of fork(). */
static bool start_resolver(const struct kn_trace *trace, int fd)
{
    char number[16];
    snprintf(number, sizeof number, "%d", fd);
    char *arguments[KN_LENGTH(trace->sites) + 4] = {command, KN_RESOLVER_FLAG, number};
    for (int i = 0; i < trace->count; i++)
        arguments[3 + i] = (char *)trace->sites[i];
    return fcntl(fd, F_SETFD, 0) == 0 &&
           posix_spawn(&(pid_t){0}, command, NULL, NULL, arguments, environment) == 0;
}

static bool ask_resolver(const struct kn_trace *trace, char text[KN_STACK_TEXT_BYTES])
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    const bool has_started = start_resolver(trace, ends[1]);
    close(ends[1]);
    const int64_t deadline = kn_running_time() + KN_RESOLVING_SECONDS * KN_SECOND;
    bool is_whole = false;
    for (ssize_t length = 0, got; has_started && !is_whole; length += got) {
        got = kn_stream_read_some(ends[0], text + length, KN_STACK_TEXT_BYTES - length, deadline);
        if (got < 0)
            break;
        is_whole = !text[length + got - 1];
    }
    close(ends[0]);
    return is_whole;
}

void kn_resolve_trace(const struct kn_trace *trace, char text[KN_STACK_TEXT_BYTES])
{
    if (ask_resolver(trace, text))
        return;
    struct listing listing = {.text = text};
    *text = '\0';
    for (int i = 0; i < trace->count; i++)
        list_site(&listing, trace->sites[i], false);
}
