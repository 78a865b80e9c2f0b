#include "agent/signalling.h"

#include "agent/state.h"
#include <sys/wait.h>
#include <unistd.h>

/* How long a batch system may take to go through a node's processes, and through all nodes. */
#define TIME_FOR_NODE (250 * KN_MILLISECOND)
#define TIME_FOR_JOB (2 * KN_SECOND)

void kn_signal_ranks_now(struct kn_agent *agent, uint32_t world, int number)
{
    for (struct kn_rank *rank = agent->newest_rank; rank; rank = rank->older) {
        if (!rank->pid || (world != KN_EVERY && world != rank->local->id))
            continue;
        if (kill(-rank->pid, number) < 0)
            kill(rank->pid, number);
    }
}

static uint32_t count_due(const struct kn_agent *agent, int number)
{
    uint32_t most = 0;
    for (int source = 0; source < KN_SIGNAL_SOURCES; source++)
        most = KN_MAX(most, agent->signalling.counts[number].asked[source]);
    return kn_signal_ends_job(number) ? KN_MIN(most, 1) : most;
}

static struct kn_signal_counts *current_counts(struct kn_agent *agent, int number)
{
    struct kn_signal_counts *counts = &agent->signalling.counts[number];
    if (!kn_signal_ends_job(number) && counts->received >= count_due(agent, number) &&
        kn_now() - counts->latest > TIME_FOR_JOB)
        *counts = (struct kn_signal_counts){0};
    counts->latest = kn_now();
    return counts;
}

static void count_received(struct kn_listener *listener, int number)
{
    struct kn_agent *agent = KN_CONTAINER(listener, struct kn_agent, signalling.listener);
    current_counts(agent, number)->received++;
}

static void on_delay(struct kn_timer *timer);

static void send_due(struct kn_agent *agent)
{
    kn_reader_drain(&agent->signalling.listener.lines);
    for (int number = 1; number < NSIG; number++) {
        struct kn_signal_counts *counts = &agent->signalling.counts[number];
        if (counts->received < count_due(agent, number) && kn_now() < counts->send_at) {
            kn_timer_start(&agent->signalling.delay, TIME_FOR_NODE / 8, on_delay);
            continue;
        }
        for (; counts->received < count_due(agent, number); counts->received++) {
            kn_signal_ranks_now(agent, KN_EVERY, number);
            if (kn_signal_ends_job(number))
                kn_signal_ranks_now(agent, KN_EVERY, SIGCONT);
        }
    }
}

static void on_delay(struct kn_timer *timer)
{
    send_due(KN_CONTAINER(timer, struct kn_agent, signalling.delay));
}

void kn_signal_ranks_once(struct kn_agent *agent, int number, enum kn_signal_source source)
{
    struct kn_signal_counts *counts = current_counts(agent, number);
    if (counts->received >= count_due(agent, number))
        counts->send_at = agent->identity.is_in_batch_job && agent->signalling.listener.pid
                              ? kn_now() + TIME_FOR_NODE
                              : 0;
    counts->asked[source]++;
    send_due(agent);
}

void kn_signalling_send_now(struct kn_agent *agent, int number)
{
    agent->signalling.counts[number].send_at = 0;
    send_due(agent);
}

void kn_signalling_start(struct kn_agent *agent)
{
    agent->signalling.listener.heard = count_received;
    /* Under mpiexec's name it would get what `pkill -f mpiexec` sends, which the ranks do not. */
    kn_listener_start(&agent->signalling.listener, "/proc/self/exe",
                      (char *[]){"koine-listener", KN_LISTENER_FLAG, NULL}, environ);
}

void kn_signalling_stop(struct kn_agent *agent)
{
    if (agent->signalling.listener.pid && kill(agent->signalling.listener.pid, SIGKILL) == 0)
        waitpid(agent->signalling.listener.pid, NULL, 0);
    agent->signalling.listener.pid = 0;
}

void kn_signalling_add_rank(struct kn_agent *agent, pid_t pid)
{
    if (agent->identity.is_slurm_task || agent->identity.tolerates_failures)
        kn_listener_add_group(&agent->signalling.listener, pid);
}

void kn_signalling_reaped(struct kn_agent *agent, pid_t pid)
{
    if (pid == agent->signalling.listener.pid)
        agent->signalling.listener.pid = 0;
}
