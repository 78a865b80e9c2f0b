#include "plan/ending_flags.h"

#include <signal.h>
#include <string.h>

#include "base/compiler.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "control/signals.h"
#include "plan/environment_flags.h"
#include "plan/program_flags.h"

/* Seconds, which minutes, hours and days may precede with colons. 0 is no limit. */
static uint32_t seconds_of(const struct kn_flag_use *use)
{
    static const uint64_t units[] = {1, 60, 3600, 86400};
    if (strcmp(use->value, "-1") == 0)
        return 0;
    struct kn_words parts = kn_words_split(use->value, ":");
    if (parts.count < 2 || parts.count > KN_LENGTH(units))
        return kn_flag_number(use, use->value, 0);
    uint64_t seconds = 0;
    for (size_t i = 0; i < parts.count; i++)
        seconds += units[parts.count - 1 - i] * kn_flag_number(use, parts.items[i], 0);
    return (uint32_t)KN_MIN(seconds, INT32_MAX);
}

static void set_timeout(const struct kn_flag_use *use)
{
    use->options->timeout_seconds = seconds_of(use);
}

static void set_start_time(const struct kn_flag_use *use)
{
    uint32_t seconds = seconds_of(use);
    if (seconds && (use->source == KN_FROM_COMMAND || !kn_env(kn_settings[KOINE_START_TIME].name)))
        kn_setting_override(KOINE_START_TIME, kn_pool_format("%u", seconds));
}

static void set_grace(const struct kn_flag_use *use)
{
    use->options->ending.grace_seconds = KN_MAX(kn_flag_number(use, use->value, 0), 1);
}

static void set_signal(const struct kn_flag_use *use)
{
    uint32_t number;
    if (!kn_number_parse(use->value, &number) || number > (uint32_t)SIGRTMAX)
        kn_die("%s needs the number of a signal, not \"%s\"", use->name, use->value);
    *(uint32_t *)use->field = number;
}

static bool is_passed_on(const char *word)
{
    uint32_t number;
    if (!kn_number_parse(word, &number))
        return kn_flag_word_is(
            word + (kn_flag_word_is(word, "sig*") ? strlen("sig") : 0),
            "all int term hup quit usr1 usr2 alrm urg xcpu abrt pwr io vtalrm tstp cont");
    const sigset_t signals = kn_signals_passed_on();
    return sigismember(&signals, (int)number) == 1 || number == SIGTSTP || number == SIGCONT;
}

static void check_signals(const struct kn_flag_use *use)
{
    struct kn_words words = kn_words_split(use->value, ", ");
    for (size_t i = 0; i < words.count; i++)
        if (!is_passed_on(words.items[i]))
            kn_die("%s cannot be %s; `man mpiexec` lists the signals that are always passed on",
                   use->name, words.items[i]);
}

static void check_abort_delay(const struct kn_flag_use *use)
{
    if (strcmp(use->value, "0") != 0)
        kn_flag_refuse(use);
}

/* Without a value, the flag turns it on. */
static void set_tolerance(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_FAULT_TOLERANCE,
                         !use->value || kn_flag_is_true(use) ? "on" : "off");
}

static void turn_tolerance_off(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_FAULT_TOLERANCE, "off");
}

static void choose_tolerance(const struct kn_flag_use *use)
{
    if (kn_flag_word_is(use->value, "ulfm mpi yes true 1"))
        kn_flag_give_setting(use, KOINE_FAULT_TOLERANCE, "on");
    else if (kn_flag_word_is(use->value, "no false 0"))
        turn_tolerance_off(use);
    else
        kn_die("%s takes ulfm, mpi or no, not \"%s\"", use->name, use->value);
}

static void use_no_wrapper(const struct kn_flag_use *use)
{
    use->options->wrapper = (struct kn_words){0};
}

/* Each has one name, which may be cut short. Those with a value_name need a value. */
static const struct kn_flag runtime_options[] = {
    {"error-nonzero-status", NULL, kn_flag_set_opposite, KN_AT(ending.allows_any_status), NULL},
    {"abort-nonzero-status", NULL, kn_flag_set_opposite, KN_AT(ending.allows_any_status), NULL},
    {"recoverable", NULL, set_tolerance, 0, NULL},
    {"continuous", NULL, set_tolerance, 0, NULL},
    {"autorestart", NULL, kn_flag_refuse_if_true, 0, NULL},
    {"max-restarts", "N", kn_flag_refuse_if_true, 0, NULL},
    {"timeout", "SECONDS", set_timeout, 0, NULL},
    {"spawn-timeout", "SECONDS", set_start_time, 0, NULL},
    {"report-child-jobs-separately", NULL, kn_flag_set_switch, KN_AT(ending.ignores_children),
     NULL},
    {"donotlaunch", NULL, kn_flag_set_switch, KN_AT(is_dry_run), NULL},
    {"exec-agent", "COMMAND", kn_flag_wrapper, 0, NULL},
    {"default-exec-agent", NULL, use_no_wrapper, 0, NULL},
    {"stop-on-exec", NULL, kn_flag_set_switch, KN_AT(stops_on_exec), NULL},
    {"stop-in-init", NULL, kn_flag_set_switch, KN_AT(stops_in_init), NULL},
    {"stop-in-app", NULL, kn_flag_refuse, 0, NULL},
    {"output-proctable", NULL, kn_flag_warn_ignored, 0, NULL},
    {"show-progress", NULL, kn_flag_ignore, 0, NULL},
    {"notifyerrors", NULL, kn_flag_ignore, 0, NULL},
    {"report-state-on-timeout", NULL, kn_flag_ignore, 0, NULL},
    {"get-stack-traces", NULL, kn_flag_set_switch, KN_AT(ending.shows_stacks), NULL},
    {"aggregate-help-messages", NULL, kn_flag_ignore, 0, NULL},
    {"fwd-environment", NULL, kn_flag_ignore, 0, NULL},
};

static const struct kn_flag *find_runtime_option(const struct kn_flag_use *use, const char *name)
{
    const struct kn_flag *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < KN_LENGTH(runtime_options); i++)
        if (strncasecmp(runtime_options[i].names, name, strlen(name)) == 0) {
            found = &runtime_options[i];
            matches++;
        }
    if (matches != 1)
        kn_flag_refuse_word(use, name);
    return found;
}

static void set_runtime_options(const struct kn_flag_use *use)
{
    struct kn_words words = kn_words_split(use->value, ",");
    for (size_t i = 0; i < words.count; i++) {
        char *value = words.items[i];
        const struct kn_flag *option = find_runtime_option(use, strsep(&value, "="));
        struct kn_flag_use part = *use;
        part.name = kn_pool_format("%s %s", use->name, option->names);
        if (!value && option->value_name)
            kn_die("%s needs a value: %s=%s", part.name, option->names, option->value_name);
        part.value = value ?: "true";
        kn_flag_apply(option, part);
    }
}

const struct kn_flag kn_ending_flags[] = {
    KN_HEADING("Ending"),
    {"timeout", "SECONDS", set_timeout, 0, "end the job after this time, with status 110"},
    {"get-stack-traces", NULL, kn_flag_turn_on, KN_AT(ending.shows_stacks),
     "add the stacks of all ranks to the report at that time"},
    {"with-ft", "KIND", choose_tolerance, 0,
     "with ulfm or mpi, let the job outlive its ranks and hosts; no is the default"},
    {"enable-recovery disable-auto-cleanup continuous", NULL, set_tolerance, 0,
     "the same as --with-ft ulfm"},
    {"disable-recovery enable-auto-cleanup", NULL, turn_tolerance_off, 0,
     "the same as --with-ft no"},
    {"report-child-jobs-separately", NULL, kn_flag_turn_on, KN_AT(ending.ignores_children),
     "leave the status alone if a spawned rank fails and the job goes on"},
    {"runtime-options", "LIST", set_runtime_options, 0,
     "Open MPI's, such as error-nonzero-status=false"},
    {"forward-signals", "SIGNALS", check_signals, 0, "refused unless all are passed on anyway"},
    {"max-restarts", "N", kn_flag_refuse_if_true, 0, "refused unless N is 0"},
    {0},
};

const struct kn_flag kn_ending_parameters[] = {
    {"orte_abort_on_non_zero_status prte_abort_on_non_zero_status state_base_error_non_zero_exit",
     "", kn_flag_set_opposite, KN_AT(ending.allows_any_status), NULL},
    {"orte_allowed_exit_without_sync prte_allowed_exit_without_sync", "", kn_flag_set_switch,
     KN_AT(ending.allows_no_finalize), NULL},
    {"mpi_ft_enable prte_enable_ft orte_enable_recovery prte_enable_recovery "
     "state_base_recoverable state_base_continuous",
     "", set_tolerance, 0, NULL},
    {"orte_report_child_jobs_separately prte_report_child_jobs_separately", "", kn_flag_set_switch,
     KN_AT(ending.ignores_children), NULL},
    {"odls_base_sigkill_timeout", "", set_grace, 0, NULL},
    {"orte_startup_timeout", "", set_start_time, 0, NULL},
    {"ess_base_forward_signals ess_hnp_forward_signals", "", check_signals, 0, NULL},
    {"orte_max_restarts state_base_max_restarts state_base_autorestart "
     "odls_base_signal_direct_children_only",
     "", kn_flag_refuse_if_true, 0, NULL},
    {"opal_abort_delay mpi_abort_delay", "", check_abort_delay, 0, NULL},
    {0},
};

const struct kn_flag kn_ending_variables[] = {
    {"MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", "", set_timeout, 0, NULL},
    {"MPIEXEC_TIMEOUT_SIGNAL I_MPI_JOB_TIMEOUT_SIGNAL", "", set_signal,
     KN_AT(ending.timeout_signal), NULL},
    {"I_MPI_JOB_ABORT_SIGNAL", "", set_signal, KN_AT(ending.stop_signal), NULL},
    {"I_MPI_JOB_STARTUP_TIMEOUT", "", set_start_time, 0, NULL},
    {"I_MPI_FAULT_CONTINUE MPIR_CVAR_ENABLE_FT", "", set_tolerance, 0, NULL},
    {0},
};
