#include "agent/background.h"

#include <stdio.h>
#include <sys/times.h>
#include <unistd.h>

#include "agent/drainer.h"
#include "agent/reports.h"
#include "common/procfs.h"

/* Work that uses less of one CPU than this, for so long, is taken for a monitor or a server. */
enum { NOTE_SECONDS = 5, IDLE_SECONDS = 600, IDLE_PERCENT = 10 };

static bool is_work(const struct kn_agent *agent, pid_t pid, struct kn_procfs_state *state)
{
    /* A child in this process's group came with it from a login script. */
    if (!kn_procfs_inspect(pid, state) || state->session != getsid(0) || state->group == getpgid(0))
        return false;
    pid_t child = kn_procfs_child_above(pid, getpid());
    return child && child != agent->signalling.listener.pid &&
           !kn_tree_has_process(&agent->tree, child);
}

/* Most jobs leave nothing, and need not go through all processes. A kernel may lack the file. */
static bool is_known_to_be_alone(const struct kn_agent *agent)
{
    FILE *children = fopen("/proc/thread-self/children", "re");
    if (!children)
        return false;
    bool is_alone = true;
    for (pid_t pid; is_alone && fscanf(children, "%d", &pid) == 1;)
        is_alone = pid == agent->signalling.listener.pid;
    fclose(children);
    return is_alone;
}

static void find_example(struct kn_agent *agent)
{
    struct kn_background *background = &agent->background;
    background->example.pid = 0;
    background->example.is_current = true;
    if (is_known_to_be_alone(agent))
        return;
    struct kn_pool scratch = {0}, *previous = kn_pool_use(&scratch);
    for (const pid_t *pid = kn_procfs_list(); *pid && !background->example.pid; pid++)
        if (is_work(agent, *pid, &background->example.state))
            background->example.pid = *pid;
    kn_pool_use(previous);
    kn_pool_free(&scratch);
}

static bool has_work(struct kn_agent *agent)
{
    struct kn_background *background = &agent->background;
    if (background->awaits_only_output)
        return kn_rank_outputs_are_open(agent);
    if (!background->example.is_current)
        find_example(agent);
    return background->example.pid || kn_rank_outputs_are_open(agent);
}

static const char *name_work(struct kn_agent *agent)
{
    struct kn_background *background = &agent->background;
    find_example(agent);
    return kn_pool_format("%s, which ranks on %s left running",
                          background->example.pid
                              ? kn_pool_format("%s (process %d)", background->example.state.name,
                                               background->example.pid)
                              : "a process",
                          agent->identity.host);
}

void kn_background_give_up(struct kn_agent *agent, const char *reason)
{
    struct kn_background *background = &agent->background;
    if (!background->has_given_up && has_work(agent))
        kn_agent_note(agent,
                      kn_pool_format("no longer waiting for %s: %s", name_work(agent), reason));
    background->has_given_up = true;
}

/* Since the last call. */
static bool was_busy(struct kn_agent *agent)
{
    struct kn_background *background = &agent->background;
    struct tms own;
    long now = times(&own), cpu = own.tms_cutime + own.tms_cstime;
    struct kn_procfs_state state;
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++)
        if (kn_procfs_child_above(*pid, getpid()) && kn_procfs_inspect(*pid, &state))
            cpu += state.cpu_ticks;
    bool is_busy =
        (cpu - background->cpu_before) * 100 >= (now - background->time_before) * IDLE_PERCENT;
    background->cpu_before = cpu;
    background->time_before = now;
    return is_busy;
}

/* Counted in ticks, so that the time for which the job is suspended is left out. */
static void tick(struct kn_timer *timer)
{
    struct kn_agent *agent = KN_CONTAINER(timer, struct kn_agent, background.timer);
    struct kn_background *background = &agent->background;
    /* A process may have become a daemon. */
    if (background->example.pid &&
        !is_work(agent, background->example.pid, &background->example.state))
        background->example.is_current = false;
    if (background->has_given_up || !has_work(agent))
        return;
    if (++background->seconds == NOTE_SECONDS) {
        kn_agent_note(agent, kn_pool_format("waiting for %s", name_work(agent)));
        was_busy(agent);
    } else if (background->seconds % IDLE_SECONDS == 0 && !was_busy(agent) &&
               !kn_loop_congested()) {
        kn_background_give_up(
            agent, kn_pool_format("it has been almost idle for %d minutes", IDLE_SECONDS / 60));
    }
    kn_agent_report(agent,
                    (struct kn_control_message){.type = KN_REPORT_WAITING, .value = IDLE_SECONDS});
}

bool kn_background_is_awaited(struct kn_agent *agent, bool only_output)
{
    struct kn_background *background = &agent->background;
    background->awaits_only_output = only_output;
    if (background->has_given_up || !has_work(agent))
        return false;
    kn_timer_start(&background->timer, KN_SECOND, tick);
    return true;
}

void kn_background_reaped(struct kn_agent *agent)
{
    agent->background.example.is_current = false;
}

void kn_background_leave(struct kn_agent *agent)
{
    size_t count;
    const int *fds = kn_rank_outputs_drain(agent, &count);
    if (count)
        kn_drainer_start(fds, count);
}
