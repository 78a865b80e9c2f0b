#include "launcher/signal_step.h"

#include <sys/socket.h>

#include "common/self.h"
#include "launcher/state.h"
#include "plan/variables.h"

/* A shorter job is spared the step, and so is Slurm's controller. */
#define DELAY (200 * KN_MILLISECOND)
#define TIME_TO_END KN_SECOND

static void run_srun(struct kn_timer *timer)
{
    struct kn_launcher *launcher = KN_CONTAINER(timer, struct kn_launcher, signal_step.start_timer);
    /* It takes no memory or device from the job's other steps, even where they cannot overlap. */
    struct kn_words command = kn_words_split(
        "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --mem=0 --gres=none --mpi=none "
        "--cpu-bind=none --input=all --quiet --job-name=koine-listener",
        " ");
    kn_words_add(&command, kn_self_path());
    kn_words_add(&command, KN_LISTENER_FLAG);
    kn_listener_start(&launcher->signal_step.listener, *command.items, command.items,
                      kn_variables_for_srun(launcher->plan->inherited).items);
}

void kn_signal_step_start(struct kn_launcher *launcher,
                          void (*heard)(struct kn_listener *, int number))
{
    struct kn_signal_step *step = &launcher->signal_step;
    const struct kn_launch_plan *plan = launcher->plan;
    const struct kn_agent_record *agent = kn_agents_get(launcher, 0);
    bool has_step =
        plan->method.kind == KN_LAUNCH_SRUN && (!agent->is_forked || agent->is_in_local_step);
    if (plan->allocation.launcher != KN_LAUNCH_SRUN || has_step || kn_allocation_is_slurm_step() ||
        plan->world.is_adopted)
        return;
    step->listener.heard = heard;
    kn_timer_start(&step->start_timer, DELAY, run_srun);
}

void kn_signal_step_reaped(struct kn_launcher *launcher, pid_t pid)
{
    struct kn_signal_step *step = &launcher->signal_step;
    if (pid == step->listener.pid)
        step->listener.pid = 0;
}

static void cancel(struct kn_timer *timer)
{
    struct kn_signal_step *step = KN_CONTAINER(timer, struct kn_signal_step, end_timer);
    if (step->listener.pid)
        kill(step->listener.pid, SIGTERM);
    step->listener.pid = 0;
}

void kn_signal_step_stop(struct kn_launcher *launcher)
{
    struct kn_signal_step *step = &launcher->signal_step;
    kn_timer_stop(&step->start_timer);
    if (!step->listener.is_ready || !step->listener.lines.open)
        cancel(&step->end_timer);
    if (!step->listener.pid)
        return;
    /* Slurm would record a step that outlives the script as cancelled. */
    shutdown(step->listener.lines.watch.fd, SHUT_WR);
    kn_timer_start(&step->end_timer, TIME_TO_END, cancel);
    while (step->listener.pid)
        kn_loop_turn();
}
