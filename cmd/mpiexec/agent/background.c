#include "agent/background.h"

#include <stdio.h>
#include <sys/times.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/drainer.h"
#include "agent/rank_io.h"
#include "agent/signalling.h"
#include "common/procfs.h"

/* Work that uses less of one CPU than this, for so long, is taken for a monitor or a server. */
enum { NOTE_SECONDS = 5, IDLE_SECONDS = 600, IDLE_PERCENT = 10 };

static struct {
    pid_t pid; /* 0 if there are only daemons, or nothing */
    struct kn_procfs_state state;
    bool is_current;
} example;

static bool has_given_up, awaits_only_output;

static bool is_work(pid_t pid, struct kn_procfs_state *state)
{
    /* A child in this process's group came with it from a login script. */
    if (!kn_procfs_inspect(pid, state) || state->session != getsid(0) || state->group == getpgid(0))
        return false;
    pid_t child = kn_procfs_child_above(pid, getpid());
    return child && child != kn_signalling_listener() && !kn_tree_has_process(child);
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

static void find_example(void)
{
    example.pid = 0;
    example.is_current = true;
    if (is_known_to_be_alone())
        return;
    struct kn_pool scratch = {0}, *previous = kn_pool_use(&scratch);
    for (const pid_t *pid = kn_procfs_list(); *pid && !example.pid; pid++)
        if (is_work(*pid, &example.state))
            example.pid = *pid;
    kn_pool_use(previous);
    kn_pool_free(&scratch);
}

static bool has_work(void)
{
    if (awaits_only_output)
        return kn_rank_outputs_are_open();
    if (!example.is_current)
        find_example();
    return example.pid || kn_rank_outputs_are_open();
}

static const char *name_work(void)
{
    find_example();
    return kn_pool_format("%s, which ranks on %s left running",
                          example.pid
                              ? kn_pool_format("%s (process %d)", example.state.name, example.pid)
                              : "a process",
                          kn_agent.identity.host);
}

void kn_background_give_up(const char *reason)
{
    if (!has_given_up && has_work())
        kn_agent_note(kn_pool_format("no longer waiting for %s: %s", name_work(), reason));
    has_given_up = true;
}

/* Since the last call. */
static bool was_busy(void)
{
    static long cpu_before, time_before;
    struct tms own;
    long now = times(&own), cpu = own.tms_cutime + own.tms_cstime;
    struct kn_procfs_state state;
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++)
        if (kn_procfs_child_above(*pid, getpid()) && kn_procfs_inspect(*pid, &state))
            cpu += state.cpu_ticks;
    bool is_busy = (cpu - cpu_before) * 100 >= (now - time_before) * IDLE_PERCENT;
    cpu_before = cpu;
    time_before = now;
    return is_busy;
}

static void tick(void);
static struct kn_timer timer = {.expired = tick};

/* Counted in ticks, so that the time for which the job is suspended is left out. */
static void tick(void)
{
    static unsigned seconds;
    /* A process may have become a daemon. */
    if (example.pid && !is_work(example.pid, &example.state))
        example.is_current = false;
    if (has_given_up || !has_work())
        return;
    if (++seconds == NOTE_SECONDS) {
        kn_agent_note(kn_pool_format("waiting for %s", name_work()));
        was_busy();
    } else if (seconds % IDLE_SECONDS == 0 && !was_busy() && !kn_loop_congested()) {
        kn_background_give_up(
            kn_pool_format("it has been almost idle for %d minutes", IDLE_SECONDS / 60));
    }
    kn_agent_report((struct kn_control_message){.type = KN_REPORT_WAITING, .value = IDLE_SECONDS});
}

bool kn_background_is_awaited(bool only_output)
{
    awaits_only_output = only_output;
    if (has_given_up || !has_work())
        return false;
    kn_timer_start(&timer, KN_SECOND);
    return true;
}

void kn_background_reaped(void)
{
    example.is_current = false;
}

void kn_background_leave(void)
{
    size_t count;
    const int *fds = kn_rank_outputs_drain(&count);
    if (count)
        kn_drainer_start(fds, count);
}
