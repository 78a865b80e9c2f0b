#include "agent/signalling.h"

#include <sys/wait.h>
#include <unistd.h>

#include "agent/agent.h"
#include "control/signals.h"

/* How long a batch system may take to go through a node's processes, and through all nodes. */
#define TIME_FOR_NODE (250 * KN_MILLISECOND)
#define TIME_FOR_JOB (2 * KN_SECOND)

static struct signal_counts {
    uint32_t asked[KN_SIGNAL_SOURCES], received;
    int64_t latest, send_at;
} counts_by_signal[NSIG];

void kn_signal_ranks_now(uint32_t world, int number)
{
    for (struct kn_rank *rank = kn_agent.newest_rank; rank; rank = rank->older) {
        if (!rank->pid || (world != KN_EVERY && world != rank->local->id))
            continue;
        if (kill(-rank->pid, number) < 0)
            kill(rank->pid, number);
    }
}

static uint32_t count_due(int number)
{
    uint32_t most = 0;
    for (int source = 0; source < KN_SIGNAL_SOURCES; source++)
        most = KN_MAX(most, counts_by_signal[number].asked[source]);
    return kn_signal_ends_job(number) ? KN_MIN(most, 1) : most;
}

static struct signal_counts *current_counts(int number)
{
    struct signal_counts *counts = &counts_by_signal[number];
    if (!kn_signal_ends_job(number) && counts->received >= count_due(number) &&
        kn_now() - counts->latest > TIME_FOR_JOB)
        *counts = (struct signal_counts){0};
    counts->latest = kn_now();
    return counts;
}

static void count_received(int number)
{
    current_counts(number)->received++;
}

static struct kn_listener listener = {.heard = count_received};

static void send_due(void);
static struct kn_timer delay = {.expired = send_due};

static void send_due(void)
{
    kn_reader_drain(&listener.lines);
    for (int number = 1; number < NSIG; number++) {
        struct signal_counts *counts = &counts_by_signal[number];
        if (counts->received < count_due(number) && kn_now() < counts->send_at) {
            kn_timer_start(&delay, TIME_FOR_NODE / 8);
            continue;
        }
        for (; counts->received < count_due(number); counts->received++) {
            kn_signal_ranks_now(KN_EVERY, number);
            if (kn_signal_ends_job(number))
                kn_signal_ranks_now(KN_EVERY, SIGCONT);
        }
    }
}

void kn_signal_ranks_once(int number, enum kn_signal_source source)
{
    struct signal_counts *counts = current_counts(number);
    if (counts->received >= count_due(number))
        counts->send_at = listener.pid ? kn_now() + TIME_FOR_NODE : 0;
    counts->asked[source]++;
    send_due();
}

void kn_signalling_send_now(int number)
{
    counts_by_signal[number].send_at = 0;
    send_due();
}

void kn_signalling_start(void)
{
    /* Under mpiexec's name it would get what `pkill -f mpiexec` sends, which the ranks do not. */
    kn_listener_start(&listener, "/proc/self/exe",
                      (char *[]){"koine-listener", KN_LISTENER_FLAG, NULL}, environ);
}

void kn_signalling_stop(void)
{
    if (listener.pid && kill(listener.pid, SIGKILL) == 0)
        waitpid(listener.pid, NULL, 0);
    listener.pid = 0;
}

pid_t kn_signalling_listener(void)
{
    return listener.pid;
}

void kn_signalling_add_rank(pid_t pid)
{
    if (kn_agent.identity.is_slurm_task)
        kn_listener_add_group(&listener, pid);
}

void kn_signalling_reaped(pid_t pid)
{
    if (pid == listener.pid)
        listener.pid = 0;
}
