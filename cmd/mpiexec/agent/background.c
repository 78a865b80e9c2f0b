#include "agent/background.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/rank_io.h"
#include "agent/signalling.h"
#include "link/process.h"

enum {
    TICK_SECONDS = 2, /* more often than the head expects a word */
    NOTE_SECONDS = 10,
    IDLE_SECONDS = 30,
    /* Less than both of these in IDLE_SECONDS is idle. */
    BUSY_CPU_SECONDS = 1,
    BUSY_BYTES = 1 << 18,
};

struct census {
    uint64_t cpu_ticks, written_bytes;
    pid_t example; /* 0 if there are only daemons, or nothing */
    char name[sizeof((struct kn_process_state *)0)->name];
};

static struct census latest, when_last_busy;
static bool is_current, has_given_up;
static unsigned seconds, idle_seconds;

static uint64_t bytes_written_by(pid_t pid)
{
    char line[64];
    snprintf(line, sizeof line, "/proc/%d/io", pid);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    uint64_t bytes = 0;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "wchar:", strlen("wchar:")) == 0)
            bytes = strtoull(line + strlen("wchar:"), NULL, 10);
    fclose(file);
    return bytes;
}

static void count_process(struct census *census, pid_t pid)
{
    struct kn_process_state state;
    pid_t child = kn_process_find_child_above(pid);
    if (!child || child == kn_signalling_listener() || kn_tree_has_process(child) ||
        !kn_process_inspect(pid, &state))
        return;
    census->cpu_ticks += state.cpu_ticks;
    census->written_bytes += bytes_written_by(pid);
    /* A child in this process's group came with it from a login script. */
    if (state.session == getsid(0) && state.group != getpgid(0)) {
        census->example = pid;
        memcpy(census->name, state.name, sizeof census->name);
    }
}

/* Most jobs leave nothing, and need not go through all processes. A kernel may lack the file. */
static bool is_known_to_be_alone(void)
{
    FILE *children = fopen("/proc/thread-self/children", "re");
    if (!children)
        return false;
    bool is_alone = true;
    for (pid_t pid; is_alone && fscanf(children, "%d", &pid) == 1;)
        is_alone = pid == kn_signalling_listener();
    fclose(children);
    return is_alone;
}

static void take_census(void)
{
    latest = (struct census){0};
    is_current = true;
    DIR *folder = is_known_to_be_alone() ? NULL : opendir("/proc");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (isdigit((unsigned char)*entry->d_name))
            count_process(&latest, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(folder);
}

/* The sums fall when a process ends, which is a sign of work too. */
static bool has_worked(void)
{
    return llabs((long long)(latest.cpu_ticks - when_last_busy.cpu_ticks)) >=
               BUSY_CPU_SECONDS * sysconf(_SC_CLK_TCK) ||
           llabs((long long)(latest.written_bytes - when_last_busy.written_bytes)) >= BUSY_BYTES;
}

static void say(const char *verb, const char *remark)
{
    char what[64] = "a process that holds a rank's output", line[512];
    if (latest.example)
        snprintf(what, sizeof what, "%s (process %d)", latest.name, latest.example);
    snprintf(line, sizeof line, "%s for %s, which ranks on %s left running%s", verb, what,
             kn_agent.identity.host, remark);
    kn_agent_note(line);
}

static void tick(void);
static struct kn_timer timer = {.expired = tick};

static void tick(void)
{
    take_census();
    seconds += TICK_SECONDS;
    idle_seconds += TICK_SECONDS;
    if (has_worked()) {
        when_last_busy = latest;
        idle_seconds = 0;
    }
    if (!kn_background_is_awaited())
        return;
    has_given_up = idle_seconds >= IDLE_SECONDS && !kn_loop_congested();
    if (has_given_up)
        say("no longer waiting", ": it is idle");
    else if (seconds == NOTE_SECONDS)
        say("waiting", "");
    else
        kn_agent_note("");
}

bool kn_background_is_awaited(void)
{
    if (has_given_up)
        return false;
    if (!kn_rank_outputs_are_open()) {
        if (!kn_agent.identity.is_in_batch_job)
            return false;
        if (!is_current)
            take_census();
        if (!latest.example)
            return false;
    }
    kn_timer_start(&timer, TICK_SECONDS * KN_SECOND);
    return true;
}

void kn_background_reaped(void)
{
    is_current = false;
}
