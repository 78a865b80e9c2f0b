#include "plan/launch_flags.h"

#include "base/compiler.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/environment_flags.h"

/* Newer Slurms set such variables to slurm in every job, which is no choice of the user's. */
static void set_launcher_from_variable(const struct kn_flag_use *use)
{
    if (!use->options->launcher || !kn_flag_word_is(use->value, "slurm"))
        use->options->launcher = use->value;
}

/* Sites set Intel's variable outside jobs too. For its other values, the default serves. */
static void set_plain_launcher(const struct kn_flag_use *use)
{
    if (kn_flag_word_is(use->value, "ssh rsh fork"))
        use->options->launcher = use->value;
}

/* srun's options have two dashes, and a remote shell's one. */
static void set_launcher_arguments(const struct kn_flag_use *use)
{
    if (kn_word_matches(use->value, "--*"))
        use->options->srun_arguments = use->value;
    else
        use->options->launcher_arguments = use->value;
}

/* "isolated" only spares Open MPI the search for a remote shell. */
static void set_launcher_components(const struct kn_flag_use *use)
{
    use->options->launcher_components = kn_flag_word_is(use->value, "isolated") ? NULL : use->value;
}

static void disable_qrsh(const struct kn_flag_use *use)
{
    if (kn_flag_is_true(use) && kn_env("PE_HOSTFILE") && !use->options->launcher)
        use->options->launcher = "ssh";
}

/* A site's variable may name a system that only its other MPI knows. That one counts as absent. */
static void set_resource_manager(const struct kn_flag_use *use)
{
    if (use->source != KN_FROM_ENVIRONMENT &&
        !kn_flag_word_is(use->value, "user slurm pbs lsf sge flux cobalt ll"))
        kn_flag_refuse_word(use, use->value);
    use->options->allocation_components = use->value;
}

static void start_without_tree(const struct kn_flag_use *use)
{
    if (kn_flag_is_true(use))
        use->options->fan_out = INT32_MAX;
}

/* For Intel's launcher, 0 and -1 mean that there is no tree. */
static void set_branch_count(const struct kn_flag_use *use)
{
    use->options->fan_out =
        kn_word_matches(use->value, "0 -1") ? INT32_MAX : kn_flag_number(use, use->value, 1);
}

/* Words before the daemon's name put the ranks in a container or the like. */
static void check_daemon(const struct kn_flag_use *use)
{
    struct kn_words words = kn_words_split(use->value, KN_BLANKS);
    if (words.count != 1 || !kn_word_matches(words.items[0], "orted prted */orted */prted"))
        kn_die("%s cannot run \"%s\" in place of Open MPI's daemon; put that command before the "
               "program, or in a script for -launcher-exec",
               use->name, use->value);
}

static void include_interfaces(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_TCP_INTERFACES, use->value);
}

static void exclude_interfaces(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_TCP_INTERFACES, kn_pool_format("^%s", use->value));
}

static void set_ports(const struct kn_flag_use *use)
{
    uint32_t low;
    uint32_t high;
    if (!kn_range_parse(use->value, ":-", &low, &high) || high > UINT16_MAX)
        kn_die("%s needs a range of ports such as 50000:50100, not \"%s\"", use->name, use->value);
    if (high)
        kn_flag_give_setting(use, KOINE_TCP_PORTS, kn_pool_format("%u-%u", low, high));
}

/* Open MPI gives the range as two parameters, in either order. */
static void set_port_bound(const struct kn_flag_use *use)
{
    kn_flag_set_count(use);
    uint32_t low = use->options->lowest_port ? use->options->lowest_port : 1024;
    uint32_t count = use->options->port_count ? use->options->port_count : UINT16_MAX;
    if (low > UINT16_MAX)
        kn_die("%s needs a port, not %u", use->name, low);
    kn_flag_give_setting(use, KOINE_TCP_PORTS,
                         kn_pool_format("%u-%u", low, KN_MIN(low + count - 1, UINT16_MAX)));
}

const struct kn_flag kn_launch_flags[] = {
    KN_HEADING("Reaching other hosts"),
    {"launcher bootstrap", "NAME", kn_flag_set_text, KN_AT(launcher),
     "start ranks through: ssh, rsh, slurm, pbs, lsf, sge, flux, fork"},
    {"launcher-exec bootstrap-exec", "COMMAND", kn_flag_set_text, KN_AT(launcher_command),
     "run this in place of ssh or srun"},
    {"launcher-exec-args bootstrap-exec-args", "WORDS", set_launcher_arguments, 0,
     "give these to ssh or srun"},
    {"rmk", "NAME", set_resource_manager, 0,
     "prefer the hosts of: slurm, pbs, lsf, sge, flux, cobalt, ll; or with user, take none"},
    {"fan-out", "N", kn_flag_set_count, KN_AT(fan_out), "log in to at most N hosts from each host"},
    {"enable-x", NULL, kn_flag_turn_on, KN_AT(forwards_x11), "have ssh forward X11"},
    {"disable-x", NULL, kn_flag_turn_off, KN_AT(forwards_x11), "have it not, which is the default"},
    {"launch-agent", "COMMAND", check_daemon, 0, "refused unless it only names orted or prted"},
    {"iface", "NAMES", include_interfaces, 0, "let TCP use only these interfaces"},
    {"port-range", "LOW:HIGH", set_ports, 0, "let TCP listen only on these ports"},
    {"allow-under-srun", NULL, kn_flag_turn_on, KN_AT(allows_srun),
     "run a separate job in each task of srun"},
    {0},
};

const struct kn_flag kn_launch_parameters[] = {
    {"plm_rsh_agent plm_ssh_agent orte_rsh_agent", "", kn_flag_set_text, KN_AT(launcher_command),
     NULL},
    {"plm_rsh_args plm_ssh_args", "", kn_flag_set_text, KN_AT(launcher_arguments), NULL},
    {"plm_slurm_args", "", kn_flag_set_text, KN_AT(srun_arguments), NULL},
    {"plm", "", set_launcher_components, 0, NULL},
    {"plm_rsh_disable_qrsh plm_ssh_disable_qrsh", "", disable_qrsh, 0, NULL},
    {"ras", "", kn_flag_set_text, KN_AT(allocation_components), NULL},
    {"plm_rsh_no_tree_spawn plm_ssh_no_tree_spawn", "", start_without_tree, 0, NULL},
    {"orte_launch_agent prte_launch_agent", "", check_daemon, 0, NULL},
    {"btl_tcp_if_include", "", include_interfaces, 0, NULL},
    {"btl_tcp_if_exclude", "", exclude_interfaces, 0, NULL},
    {"btl_tcp_port_min_v4", "", set_port_bound, KN_AT(lowest_port), NULL},
    {"btl_tcp_port_range_v4", "", set_port_bound, KN_AT(port_count), NULL},
    {0},
};

const struct kn_flag kn_launch_variables[] = {
    {"MPIEXEC_PORT_RANGE MPIEXEC_PORTRANGE MPICH_PORT_RANGE MPICH_PORTRANGE MPICH_CH3_PORT_RANGE "
     "MPIR_CVAR_PORT_RANGE MPIR_CVAR_PORTRANGE MPIR_CVAR_CH3_PORT_RANGE I_MPI_PORT_RANGE",
     "", set_ports, 0, NULL},
    {"HYDRA_IFACE", "", include_interfaces, 0, NULL},
    {"HYDRA_LAUNCHER HYDRA_BOOTSTRAP", "", set_launcher_from_variable, 0, NULL},
    {"I_MPI_HYDRA_BOOTSTRAP", "", set_plain_launcher, 0, NULL},
    {"HYDRA_RMK I_MPI_HYDRA_RMK", "", set_resource_manager, 0, NULL},
    {"HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", "", kn_flag_set_text,
     KN_AT(launcher_command), NULL},
    {"HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "", set_launcher_arguments,
     0, NULL},
    {"I_MPI_HYDRA_BRANCH_COUNT", "", set_branch_count, 0, NULL},
    {0},
};
