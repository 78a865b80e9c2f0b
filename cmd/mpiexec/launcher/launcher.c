#include "launcher/launcher.h"

#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/agent.h"
#include "common/die.h"
#include "control/process.h"
#include "launcher/losses.h"
#include "launcher/reports.h"
#include "launcher/worlds.h"
#include "plan/variables.h"

static void on_note(struct kn_tree *tree, const char *line)
{
    struct kn_launcher *launcher = KN_CONTAINER(tree, struct kn_launcher, tree);
    kn_console_say(&launcher->console, line);
}

static void on_console_failure(struct kn_console *console, int status, const char *why)
{
    struct kn_launcher *launcher = KN_CONTAINER(console, struct kn_launcher, console);
    kn_ending_fail(launcher, status, why);
}

static void pass_on(struct kn_launcher *launcher, int number, const char *whom,
                    enum kn_control_message_type type)
{
    kn_ending_take_signal(launcher, number, whom);
    if (!kn_signal_ends_job(number))
        kn_agents_order(launcher, type, KN_EVERY, (uint32_t)number, (struct kn_view){0});
}

static void on_step_signal(struct kn_listener *listener, int number)
{
    struct kn_launcher *launcher = KN_CONTAINER(listener, struct kn_launcher, signal_step.listener);
    pass_on(launcher, number, "Slurm's step", KN_ORDER_STEP_SIGNAL);
}

static void on_signal(void *context, int number)
{
    struct kn_launcher *launcher = context;
    int wait_status;
    if (number == SIGCHLD) {
        for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
            kn_tree_reaped(&launcher->tree, pid, wait_status);
            kn_signal_step_reaped(launcher, pid);
        }
    } else if (number == SIGTSTP) {
        kn_agents_order(launcher, KN_ORDER_SIGNAL, KN_EVERY, SIGSTOP, (struct kn_view){0});
        raise(SIGSTOP);
    } else if (number == SIGWINCH) {
        kn_agents_order(launcher, KN_ORDER_RESIZE, KN_EVERY, kn_console_size(),
                        (struct kn_view){0});
    } else if (number == SIGCONT) {
        kn_agents_order(launcher, KN_ORDER_SIGNAL, KN_EVERY, SIGCONT, (struct kn_view){0});
    } else if (!kn_debugger_takes_signal(launcher, number)) {
        pass_on(launcher, number, NULL, KN_ORDER_SIGNAL);
    }
}

static void listen_to_signals(struct kn_launcher *launcher)
{
    sigset_t signals = kn_signals_passed_on();
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGCONT);
    sigaddset(&signals, SIGWINCH);
    kn_loop_init(signals, on_signal, launcher);
}

/* The ranks' own report cannot know mpiexec's defaults, or what it has kept from them. */
static void explain(struct kn_launcher *launcher, const struct kn_world *world)
{
    const struct kn_launch_plan *plan = launcher->plan;
    struct kn_words sent = world->programs[0].environment;
    if (!plan->method.explains)
        return;
    if (plan->options.defaults)
        kn_console_say(&launcher->console, plan->options.defaults);
    bool has_other_hosts = false;
    for (uint32_t rank = 0; rank < world->size; rank++)
        has_other_hosts |= !kn_agents_get(launcher, world->agent_of_rank[rank])->is_forked;
    if (plan->allocation.passed_over)
        kn_console_say(&launcher->console, kn_pool_format("no allocation is used, since %s",
                                                          plan->allocation.passed_over));
    if (has_other_hosts && plan->method.reason)
        kn_console_say(&launcher->console,
                       kn_pool_format("agents start through %s, since %s",
                                      *plan->method.command.items, plan->method.reason));
    for (size_t i = 0; has_other_hosts && i < plan->inherited.count; i++) {
        const char *variable = plan->inherited.items[i];
        const char *name = kn_word_name(variable);
        if (kn_variable_selects_own_devices(name) && !kn_words_value(sent, name))
            kn_console_say(
                &launcher->console,
                kn_pool_format("%s is not sent to other hosts, since a batch system sets "
                               "it for each; `-x %s` sends it",
                               variable, name));
    }
}

int kn_launcher_run(struct kn_launch_plan *plan)
{
    static const struct kn_tree_owner owner = {kn_reports_read_line, kn_losses_on_lost, on_note,
                                               kn_agent_run};
    struct kn_launcher *launcher = kn_pool_alloc(1, sizeof *launcher);
    launcher->plan = plan;
    launcher->tree.owner = &owner;
    launcher->console = (struct kn_console){.failed = on_console_failure};
    kn_must((int)getrandom(&launcher->id, sizeof launcher->id, 0), "choose a name for the job");
    listen_to_signals(launcher);
    kn_process_become_supervisor();
    if (plan->options.timeout_seconds)
        kn_ending_set_time_limit(launcher, plan->options.timeout_seconds);

    launcher->adopted = plan->world.is_adopted ? getppid() : 0;
    kn_debugger_prepare(launcher, &plan->world);
    struct kn_job_world *first = kn_worlds_start(launcher, &plan->world, plan->host_of_rank);
    kn_queries_init(launcher, first);
    explain(launcher, &first->world);
    kn_signal_step_start(launcher, on_step_signal);
    int status = kn_ending_wait(launcher);
    kn_signal_step_stop(launcher);
    if (launcher->lost_an_agent)
        kn_process_kill_descendants(true);
    /* An adopted rank may be waiting for the failed ones. It goes last, after the message. */
    if (launcher->adopted && launcher->adopted == getppid())
        kill(launcher->adopted, SIGTERM);
    return status ?: launcher->status_of_disconnected;
}
