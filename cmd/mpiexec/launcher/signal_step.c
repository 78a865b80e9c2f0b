#include "launcher/signal_step.h"

#include <sys/socket.h>

#include "common/pool.h"
#include "common/self.h"
#include "control/signals.h"
#include "launcher/agents.h"
#include "plan/variables.h"

/* A shorter job is spared the step, and so is Slurm's controller. */
#define DELAY (200 * KN_MILLISECOND)
#define TIME_TO_END KN_SECOND

static const struct kn_launch_plan *job_plan;
static struct kn_listener listener;

static void run_srun(void)
{
    /* It takes no memory or device from the job's other steps, even where they cannot overlap. */
    struct kn_words command = kn_words_split(
        "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --mem=0 --gres=none --mpi=none "
        "--cpu-bind=none --input=all --quiet --job-name=koine-listener",
        " ");
    kn_words_add(&command, kn_self_path());
    kn_words_add(&command, KN_LISTENER_FLAG);
    kn_listener_start(&listener, *command.items, command.items,
                      kn_variables_for_srun(job_plan->inherited).items);
}

static struct kn_timer delay = {.expired = run_srun};

void kn_signal_step_start(const struct kn_launch_plan *plan, void (*heard)(int number))
{
    const struct kn_agent_record *agent = kn_agents_get(0);
    bool has_step =
        plan->method.kind == KN_LAUNCH_SRUN && (!agent->is_forked || agent->is_in_local_step);
    if (!plan->allocation.is_slurm || has_step || kn_allocation_is_slurm_step() ||
        plan->world.is_adopted)
        return;
    job_plan = plan;
    listener.heard = heard;
    kn_timer_start(&delay, DELAY);
}

void kn_signal_step_reaped(pid_t pid)
{
    if (pid == listener.pid)
        listener.pid = 0;
}

static void cancel(void)
{
    if (listener.pid)
        kill(listener.pid, SIGTERM);
    listener.pid = 0;
}

void kn_signal_step_stop(void)
{
    static struct kn_timer timeout = {.expired = cancel};
    kn_timer_stop(&delay);
    if (!listener.is_ready || !listener.lines.open)
        cancel();
    if (!listener.pid)
        return;
    /* Slurm would record a step that outlives the script as cancelled. */
    shutdown(listener.lines.watch.fd, SHUT_WR);
    kn_timer_start(&timeout, TIME_TO_END);
    while (listener.pid)
        kn_loop_turn();
}
