#include "plan/method_choice.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"
#include "common/table.h"
#include "plan/command_output.h"
#include "plan/variables.h"

enum { LATEST_WARNING_MS = 30 * 1000 };

static const struct launcher {
    const char *names;
    enum kn_launch_kind kind;
    const char *command;
    const char *components;    /* Open MPI's names for it, in its parameter plm */
    const char *programs;      /* those that, as -launcher-exec, stand for it */
    const char *root, *folder; /* a variable, and the way from that to the program */
} launchers[] = {
    {"ssh", KN_LAUNCH_SSH, .command = "ssh"},
    {"rsh", KN_LAUNCH_SHELL, .command = "rsh"},
    {"fork", KN_LAUNCH_FORK, .command = ""},
    {"slurm srun", KN_LAUNCH_SRUN, "srun", .components = "slurm"},
    {"pbs pbsdsh", KN_LAUNCH_PBSDSH, "pbsdsh", "tm", "pbsdsh pbs_tmrsh", "PBS_EXEC", "/bin"},
    {"lsf", KN_LAUNCH_BLAUNCH, "blaunch -n", "lsf", "blaunch", "LSF_BINDIR", ""},
    {"sge", KN_LAUNCH_QRSH, "qrsh -inherit", "rsh ssh", "qrsh", "SGE_BINARY_PATH", ""},
    {"flux", KN_LAUNCH_FLUX, "flux exec -n", .components = "flux"},
};

static const struct launcher *const ssh = launchers;

static const struct launcher *launcher_named(const char *name)
{
    for (size_t i = 0; i < KN_LENGTH(launchers); i++)
        if (kn_word_matches(kn_word_lower(name), launchers[i].names))
            return &launchers[i];
    kn_die("unknown launcher \"%s\"; there are ssh, rsh, slurm, pbs, lsf, sge, flux and fork",
           name);
}

/* The batch system's launcher that -launcher-exec names with nothing more, or NULL. */
static const struct launcher *launcher_of_program(const char *command)
{
    for (size_t i = 0; command && i < KN_LENGTH(launchers); i++)
        if (launchers[i].programs && kn_word_matches(basename(command), launchers[i].programs))
            return &launchers[i];
    return NULL;
}

static uint32_t milliseconds_of(enum kn_setting setting)
{
    return (uint32_t)KN_MIN(kn_setting_duration(setting) / KN_MILLISECOND, UINT32_MAX);
}

/* As the ranks will have it, since flags such as -port-range give settings to them. */
static const char *given_setting(const struct kn_launch_plan *plan, enum kn_setting setting)
{
    struct kn_words sent = plan->world.programs[0].environment;
    const char *value = NULL;
    for (size_t i = sent.count; !value && i > 0; i--)
        value = kn_words_value((struct kn_words){&sent.items[i - 1], 1}, kn_settings[setting].name);
    return value;
}

/* Gives mpiexec the ranks' value, and returns that. */
static const char *share_setting(const struct kn_launch_plan *plan, enum kn_setting setting)
{
    const char *value = given_setting(plan, setting);
    if (value)
        kn_setting_override(setting, value);
    return kn_pool_copy(kn_setting_text(setting));
}

/* Rank 0's value holds for mpiexec, which gives it to every rank in MPI_Init. */
static bool tolerates_failures(const struct kn_launch_plan *plan)
{
    const char *text =
        given_setting(plan, KOINE_FAULT_TOLERANCE) ?: kn_setting_text(KOINE_FAULT_TOLERANCE);
    if (*text && !kn_is_switch(text))
        kn_die("KOINE_FAULT_TOLERANCE is \"%s\"; give on or off", text);
    return kn_setting_switch_from(KOINE_FAULT_TOLERANCE, text);
}

static struct kn_launch_method new_method(const struct kn_launch_plan *plan,
                                          enum kn_launch_kind kind, struct kn_words command)
{
    const bool is_tolerant = tolerates_failures(plan);
    if (is_tolerant)
        share_setting(plan, KOINE_SILENCE_TIME);
    return (struct kn_launch_method){
        .kind = kind,
        .command = command,
        .agent_path = kn_self_path(),
        /* An agent that had started others would take them with it. */
        .fan_out = is_tolerant ? INT32_MAX : plan->options.fan_out,
        .tolerates_failures = is_tolerant,
        .silence_ms = is_tolerant ? milliseconds_of(KOINE_SILENCE_TIME) : 0,
        .is_in_batch_job = kn_allocation_is_batch_job(),
        .warning_ms = KN_MIN(milliseconds_of(KOINE_CONNECT_TIME), LATEST_WARNING_MS),
        .limit_ms = milliseconds_of(KOINE_START_TIME),
        .explains = kn_setting_switch_from(KOINE_EXPLAIN, given_setting(plan, KOINE_EXPLAIN))};
}

static struct kn_launch_method simulation(const struct kn_launch_plan *plan)
{
    struct kn_launch_method method = new_method(plan, KN_LAUNCH_FORK, (struct kn_words){0});
    method.simulates = true;
    method.fan_out = INT32_MAX;
    return method;
}

static struct kn_words command_of(const char *text, const char *arguments)
{
    /* Open MPI lists alternatives, as in "ssh : rsh". */
    struct kn_words command = {0};
    struct kn_words words = kn_words_split(text, KN_BLANKS);
    for (size_t i = 0; i < words.count && strcmp(words.items[i], ":") != 0; i++)
        kn_words_add(&command, words.items[i]);
    if (!command.count)
        kn_die("the command that reaches other hosts is empty");
    kn_words_extend(&command, kn_words_split(arguments, KN_BLANKS));
    return command;
}

static bool gives_remote_shell(const struct kn_options *options)
{
    const char *text = options->launcher_command;
    return text && !kn_word_matches(text, "*srun*") && !launcher_of_program(text);
}

static struct kn_launch_method remote_shell(const struct kn_launch_plan *plan,
                                            const struct launcher *launcher, const char *reason)
{
    const struct kn_options *options = &plan->options;
    const char *text = gives_remote_shell(options) ? options->launcher_command : launcher->command;
    struct kn_launch_method method =
        new_method(plan, KN_LAUNCH_SHELL, command_of(text, options->launcher_arguments));
    if (kn_word_matches(method.command.items[0], "ssh */ssh")) {
        method.kind = KN_LAUNCH_SSH;
        if (options->forwards_x11)
            kn_words_add(&method.command, "-X");
    }
    /* In a batch job, another remote shell is likely the batch system's own. */
    method.ends_step = method.kind == KN_LAUNCH_SHELL && method.is_in_batch_job;
    method.job_folders = kn_variables_job_folders();
    method.reason = reason;
    return method;
}

static struct kn_launch_method srun(const struct kn_launch_plan *plan)
{
    /* A remote shell that is set for every job does not replace srun. */
    const char *text = plan->options.launcher_command;
    text = text && kn_word_matches(text, "*srun*") ? text : "srun";
    struct kn_launch_method method =
        new_method(plan, KN_LAUNCH_SRUN, command_of(text, plan->options.srun_arguments));
    method.fan_out = 1;
    method.ends_step = true;
    method.environment = kn_variables_for_srun(plan->inherited).items;
    if (plan->allocation.launcher == KN_LAUNCH_SRUN)
        method.nodes = plan->allocation.nodes;
    return method;
}

/* A whole path, since an agent that starts others may have another PATH. NULL if there is none. */
static const char *find_program(const struct kn_launch_plan *plan, const struct launcher *launcher,
                                const char *name)
{
    struct kn_words folders = {0};
    const char *given = plan->options.launcher_command;
    if (launcher_of_program(given) == launcher && strchr(given, '/'))
        kn_words_add(&folders, kn_pool_text(given, (size_t)(basename(given) - given - 1)));
    kn_words_extend(&folders, kn_words_split(kn_env("PATH"), ":"));
    if (launcher->root && kn_env(launcher->root))
        kn_words_add(&folders, kn_pool_format("%s%s", kn_env(launcher->root), launcher->folder));
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = kn_pool_format("%s/%s", folders.items[i], name);
        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

/* Other hosts are sure to know the name that the batch system uses. */
static const char *own_host(struct kn_hosts allocated)
{
    for (size_t i = 0; i < allocated.count; i++)
        if (kn_host_is_here(allocated.items[i].login.host))
            return allocated.items[i].login.host;
    return kn_host_own_name();
}

static struct kn_launch_method batch_launcher(const struct kn_launch_plan *plan,
                                              const struct launcher *launcher,
                                              const char *arguments)
{
    struct kn_words command = command_of(launcher->command, arguments);
    command.items[0] = (char *)find_program(plan, launcher, command.items[0]) ?: command.items[0];
    struct kn_launch_method method = new_method(plan, launcher->kind, command);
    method.ends_step = true;
    method.environment = kn_variables_without_resources(plan->inherited).items;
    if (plan->allocation.launcher == launcher->kind)
        method.nodes = plan->allocation.nodes;
    method.own_host = own_host(plan->allocation.hosts);
    method.silence_time = share_setting(plan, KOINE_SILENCE_TIME);
    const char *ports = share_setting(plan, KOINE_TCP_PORTS);
    /* LSF does not say that a task of blaunch may run blaunch. And an agent that listened would
     * take one of the ports that its ranks may need. */
    if (launcher->kind == KN_LAUNCH_BLAUNCH || *ports)
        method.fan_out = INT32_MAX;
    return method;
}

/* The first that has ranks, or NULL. Spawned ranks may run elsewhere than their adopted parent. */
static const char *host_outside(const struct kn_launch_plan *plan, const struct kn_nodes *nodes)
{
    for (uint32_t rank = 0; rank < plan->world.size && !plan->options.adopts_parent; rank++) {
        const char *host = plan->host_of_rank[rank]->host;
        bool is_new = !rank || plan->host_of_rank[rank] != plan->host_of_rank[rank - 1];
        if (is_new && !kn_nodes_find(nodes, host) && !kn_host_is_here(host))
            return host;
    }
    return NULL;
}

/* srun knows a node by one name only. */
static const char *host_outside_slurm_job(const struct kn_launch_plan *plan)
{
    struct kn_table allocated = {0};
    for (size_t i = 0; i < plan->allocation.hosts.count; i++)
        kn_table_put(&allocated, plan->allocation.hosts.items[i].login.host, &allocated);
    for (uint32_t rank = 0; rank < plan->world.size && !plan->options.adopts_parent; rank++)
        if (!kn_table_get(&allocated, plan->host_of_rank[rank]->host))
            return plan->host_of_rank[rank]->host;
    return NULL;
}

/* A real run need not ask, since it sees qrsh refuse. */
static bool is_known_to_forbid_qrsh(const struct kn_launch_plan *plan, const struct launcher *qrsh)
{
    const char *qconf = plan->options.is_dry_run ? find_program(plan, qrsh, "qconf") : NULL;
    if (!qconf)
        return false;
    struct kn_words lines =
        kn_command_output(kn_pool_format("%s -sp \"$PE\"", kn_word_quote(qconf)));
    for (size_t i = 0; i < lines.count; i++)
        if (kn_word_matches(lines.items[i], "control_slaves*FALSE"))
            return true;
    return false;
}

/* Why the allocation's own launcher is not to be used, or NULL. */
static const char *find_objection(const struct kn_launch_plan *plan, const struct launcher *own)
{
    const struct kn_options *options = &plan->options;
    const char *program = kn_words_split(own->command, " ").items[0];
    if (!kn_components_allow(options->launcher_components, own->components) &&
        launcher_of_program(options->launcher_command) != own)
        return kn_pool_format("the parameter plm leaves %s out", program);
    if (own->kind == KN_LAUNCH_SRUN) {
        const char *host = host_outside_slurm_job(plan);
        return host ? kn_pool_format("%s is not in the allocation", host) : NULL;
    }
    if (gives_remote_shell(options))
        return "a remote shell was named";
    if (options->forwards_x11)
        return "X11 is to be forwarded";
    if (!find_program(plan, own, program))
        return kn_pool_format("%s is not in PATH", program);
    if (!plan->allocation.nodes.by_name.count)
        return "PBS_NODEFILE is not the file that PBS made for the job";
    if (own->kind == KN_LAUNCH_QRSH && is_known_to_forbid_qrsh(plan, own))
        return "the parallel environment has control_slaves FALSE";
    return NULL;
}

static struct kn_launch_method choose_by_allocation(const struct kn_launch_plan *plan)
{
    const struct launcher *own = launchers;
    while (plan->allocation.system && own->kind != plan->allocation.launcher)
        own++;
    if (own == ssh)
        return remote_shell(plan, ssh, NULL);
    const char *objection = find_objection(plan, own);
    if (objection)
        return remote_shell(plan, ssh, objection);
    if (own->kind == KN_LAUNCH_SRUN)
        return srun(plan);

    struct kn_launch_method method = batch_launcher(plan, own, NULL);
    struct kn_launch_method *fallback = kn_pool_alloc(1, sizeof *fallback);
    *fallback = remote_shell(plan, ssh, NULL);
    method.fallback = fallback;
    const char *outside = host_outside(plan, &method.nodes);
    method.reason = kn_pool_format(
        "it is %s's own; ssh takes over where it fails%s", plan->allocation.system,
        outside ? kn_pool_format(", and for %s, which is not in the allocation", outside) : "");
    return method;
}

struct kn_launch_method kn_launch_method_choose(const struct kn_launch_plan *plan)
{
    const struct kn_options *options = &plan->options;
    const struct launcher *named = options->launcher ? launcher_named(options->launcher) : NULL;
    bool is_shell = !named || named->kind == KN_LAUNCH_SSH || named->kind == KN_LAUNCH_SHELL;
    if (is_shell && plan->allocation.launcher != KN_LAUNCH_SRUN)
        named = launcher_of_program(options->launcher_command) ?: named;
    if (named && named->kind == KN_LAUNCH_FLUX && plan->allocation.launcher != KN_LAUNCH_FLUX)
        kn_die("the launcher flux needs a Flux allocation%s%s",
               plan->allocation.passed_over ? ": " : "", plan->allocation.passed_over ?: "");
    /* Newer Slurms set HYDRA_BOOTSTRAP=slurm in every job, whichever hosts it then names. pbsdsh
     * and flux know only the hosts of their allocation. */
    if (!named || (named->kind == KN_LAUNCH_SRUN && plan->allocation.system) ||
        named->kind == KN_LAUNCH_PBSDSH || named->kind == KN_LAUNCH_FLUX)
        return choose_by_allocation(plan);
    if (named->kind == KN_LAUNCH_FORK)
        return simulation(plan);
    if (named->kind == KN_LAUNCH_SRUN)
        return srun(plan);
    if (!named->programs || gives_remote_shell(options))
        return remote_shell(plan, named, NULL);
    return batch_launcher(plan, named, options->launcher_arguments);
}
