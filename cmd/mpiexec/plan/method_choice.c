#include "plan/method_choice.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"
#include "common/table.h"
#include "plan/variables.h"

enum { LATEST_WARNING_MS = 30 * 1000 };

static const struct known_method {
    const char *names;
    enum kn_launch_kind kind;
    const char *command;
} known_launchers[] = {
    {"ssh pbs pbsdsh", KN_LAUNCH_SHELL, "ssh"}, {"rsh", KN_LAUNCH_SHELL, "rsh"},
    {"lsf", KN_LAUNCH_SHELL, "blaunch"},        {"sge", KN_LAUNCH_SHELL, "qrsh -inherit"},
    {"slurm srun", KN_LAUNCH_SRUN, "srun"},     {"fork", KN_LAUNCH_FORK, ""},
};

static bool stays_in_slurm_allocation(const struct kn_launch_plan *plan)
{
    if (!plan->allocation.is_slurm)
        return false;
    struct kn_table allocated = {0};
    for (size_t i = 0; i < plan->allocation.hosts.count; i++)
        kn_table_put(&allocated, plan->allocation.hosts.items[i].login.host, &allocated);
    for (uint32_t rank = 0; rank < plan->world.size; rank++)
        if (!kn_table_get(&allocated, plan->host_of_rank[rank]->host) &&
            !plan->options.adopts_parent)
            return false;
    return true;
}

static const struct known_method *find_method(const struct kn_launch_plan *plan)
{
    const char *name = plan->options.launcher;
    /* Newer Slurms set HYDRA_BOOTSTRAP=slurm in every job, whichever hosts it then names. */
    if (!name || (plan->allocation.is_slurm && strcmp(name, "slurm") == 0))
        name = stays_in_slurm_allocation(plan) ? "slurm" : "ssh";
    for (size_t i = 0; i < KN_LENGTH(known_launchers); i++)
        if (kn_word_matches(kn_host_key(name), known_launchers[i].names))
            return &known_launchers[i];
    kn_die("unknown launcher \"%s\"; there are ssh, rsh, slurm, lsf, sge and fork", name);
}

static struct kn_words command_of(const struct known_method *known,
                                  const struct kn_options *options)
{
    /* A remote shell that is set for every job does not replace srun. */
    bool is_srun = known->kind == KN_LAUNCH_SRUN;
    const char *text = options->launcher_command;
    if (!text || is_srun != kn_word_matches(text, "*srun*"))
        text = known->command;
    /* Open MPI lists alternatives, as in "ssh : rsh". */
    struct kn_words command = {0};
    struct kn_words words = kn_words_split(text, KN_BLANKS);
    for (size_t i = 0; i < words.count && strcmp(words.items[i], ":") != 0; i++)
        kn_words_add(&command, words.items[i]);
    if (!command.count)
        kn_die("the command that reaches other hosts is empty");
    /* srun's options have two dashes, and a remote shell's one. */
    const char *arguments = options->launcher_arguments;
    if (arguments && is_srun == kn_word_matches(arguments, "--*"))
        kn_words_extend(&command, kn_words_split(arguments, KN_BLANKS));
    return command;
}

static uint32_t milliseconds_of(enum kn_setting setting)
{
    return (uint32_t)KN_MIN(kn_setting_duration(setting) / KN_MILLISECOND, UINT32_MAX);
}

struct kn_launch_method kn_launch_method_choose(const struct kn_launch_plan *plan)
{
    const struct known_method *known = find_method(plan);
    struct kn_launch_method method = {.kind = known->kind,
                                      .fan_out = plan->options.fan_out,
                                      .is_in_batch_job = kn_allocation_is_batch_job()};
    if (method.kind == KN_LAUNCH_FORK) {
        method.simulates = true;
        method.fan_out = INT32_MAX;
        return method;
    }
    method.command = command_of(known, &plan->options);
    method.agent_path = kn_self_path();
    method.warning_ms = KN_MIN(milliseconds_of(KOINE_CONNECT_TIME), LATEST_WARNING_MS);
    method.limit_ms = milliseconds_of(KOINE_START_TIME);
    if (method.kind == KN_LAUNCH_SRUN) {
        method.fan_out = 1;
        method.environment = kn_variables_for_srun(plan->inherited).items;
    } else if (kn_word_matches(method.command.items[0], "ssh */ssh")) {
        method.kind = KN_LAUNCH_SSH;
        if (plan->options.forwards_x11)
            kn_words_add(&method.command, "-X");
    }
    /* In a batch job, another remote shell is likely the batch system's own, such as blaunch. */
    method.ends_step =
        method.kind == KN_LAUNCH_SRUN || (method.kind == KN_LAUNCH_SHELL && method.is_in_batch_job);
    return method;
}
