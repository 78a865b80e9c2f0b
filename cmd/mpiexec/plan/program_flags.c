#include "plan/program_flags.h"

#include <string.h>

#include "common/die.h"
#include "plan/environment_flags.h"

static void set_universe(const struct kn_flag_use *use)
{
    if (!kn_flag_word_is(use->value, "system infinite"))
        kn_flag_set_count(use);
}

void kn_flag_wrapper(const struct kn_flag_use *use)
{
    use->options->wrapper = kn_words_split(use->value, KN_BLANKS);
}

static void refuse_tool(const struct kn_flag_use *use)
{
    kn_die("%s is not supported; put the tool before the program, as in `-n 1 TOOL ./program : -n "
           "3 ./program`",
           use->name);
}

/* Open MPI advises the switch for its own open files, whose limit mpiexec raises anyway. */
static void check_limits(const struct kn_flag_use *use)
{
    if (!kn_is_switch(use->value))
        kn_die("%s cannot set single limits; start the program from a script that calls ulimit",
               use->name);
}

static void explain(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_EXPLAIN, "on");
}

static void explain_as_json(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_EXPLAIN, "json");
}

static void profile(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_PROFILE, "on");
}

static void check(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_CHECK, "on");
}

static void check_all_but(const struct kn_flag_use *use)
{
    check(use);
    kn_flag_give_setting(use, KOINE_CHECK_IGNORE, use->value);
}

static void write_findings(const struct kn_flag_use *use)
{
    check(use);
    kn_flag_give_setting(use, KOINE_CHECK_JSON, use->value);
}

static void write_timeline(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_TIMELINE, use->value);
}

static void keep_libraries(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_REDIRECT, "off");
}

static void set_error_handler(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_INITIAL_ERRHANDLER, use->value);
}

static void set_memory_kinds(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_MEMORY_KINDS, use->value);
}

/* Jobs name a server so as to find each other's names, which takes none here. */
static void share_names(const struct kn_flag_use *use)
{
    kn_flag_give_setting(use, KOINE_NAME_SCOPE, "user");
}

const struct kn_flag kn_program_flags[] = {
    KN_HEADING("For the program that follows"),
    {"n np c", "N", kn_flag_set_count, KN_AT(next.rank_count),
     "start N ranks; by default, one for each slot"},
    {"wdir wd", "FOLDER", kn_flag_set_text, KN_AT(next.directory), "start in this directory"},
    {"path", "FOLDER", kn_flag_set_text, KN_AT(next.search_path),
     "look for the program here first"},

    KN_HEADING("For all programs"),
    {"gwdir", "FOLDER", kn_flag_set_text, KN_AT(directory), "start in this directory"},
    {"app configfile", "FILE", kn_flag_set_text, KN_AT(sources.program_file),
     "read the programs from a file, one on a line"},
    {"usize", "N", set_universe, KN_AT(universe_size), "set MPI_UNIVERSE_SIZE"},
    {"initial-errhandler mpi-initial-errhandler", "NAME", set_error_handler, 0,
     "start with this error handler, such as mpi_errors_return"},
    {"memory-alloc-kinds mpi-memory-alloc-kinds", "LIST", set_memory_kinds, 0,
     "ask for these kinds of memory"},
    {"no-redirect", NULL, keep_libraries, 0,
     "leave programs the MPI library that they were built for"},
    {"nameserver ompi-server", "SERVER", share_names, 0,
     "share published names with the user's other jobs; no server is contacted"},
    {0},
};

const struct kn_flag kn_other_flags[] = {
    KN_HEADING("Other"),
    {"explain", NULL, explain, 0, "have the job say what Koine chose"},
    {"explain-json", NULL, explain_as_json, 0, "the same, as a line of JSON"},
    {"profile", NULL, profile, 0, "have the job say where its time went"},
    {"timeline", "FILE", write_timeline, 0, "also write a timeline of its MPI calls, for Perfetto"},
    {"check check-mpi", NULL, check, 0, "have the job check its use of MPI"},
    {"check-ignore", "KINDS", check_all_but, 0, "the same, but not for these kinds of finding"},
    {"check-json", "FILE", write_findings, 0, "the same, and write the findings as JSON too"},
    {"stop-in-init", NULL, kn_flag_turn_on, KN_AT(stops_in_init),
     "hold the ranks in MPI_Init for a debugger, and list their processes"},
    {"stop-on-exec", NULL, kn_flag_turn_on, KN_AT(stops_on_exec),
     "the same, but at their first instruction"},
    /* flag_list.c puts the parameter's own row in its place. */
    {"mca gmca prtemca pmixmca gpmixmca omca gomca", "NAME VALUE", kn_flag_ignore, 0,
     "set one of Open MPI's parameters"},
    {"tune am amca", "FILES", kn_flag_add_text, KN_AT(sources.parameter_files),
     "read Open MPI's parameters and -x from these files"},
    {"no-default", "FLAG", kn_flag_add_text, KN_AT(sources.dropped_defaults),
     "drop this flag from the defaults in koine.conf, or all"},
    {"report-pid", "FILE", kn_flag_set_text, KN_AT(pid_file),
     "write mpiexec's process id; - is standard output, and + standard error"},
    {"V version info", NULL, kn_flag_turn_on, KN_AT(sources.wants_version), "print the version"},
    {"h help", NULL, kn_flag_turn_on, KN_AT(sources.wants_help), "print every flag"},

    KN_HEADING("Accepted, and not needed"),
    {"allow-run-as-root q quiet v verbose d debug-devel debug-daemons debug-daemons-file "
     "report-state-on-timeout display-allocation display-devel-allocation "
     "display-topo print-all-exitcodes print-rank-map noprefix no-app-prefix "
     "disable-hostname-propagation enable-hostname-propagation do-not-resolve pmi-port "
     "ordered-output leave-session-attached novm show-progress use-regexp fwd-mpirun-port "
     "silent-abort",
     NULL, kn_flag_ignore, 0, NULL},
    {"prefix pmix-prefix app-pmix-prefix topolib demux localhost tmpdir personality", "VALUE",
     kn_flag_ignore, 0, NULL},

    KN_HEADING("Not supported, and ignored with a warning"),
    {"output-proctable", NULL, kn_flag_warn_ignored, 0, NULL},

    KN_HEADING("Refused, since the job would not do the same without them"),
    {"xml preload-binary set-cwd-to-session-dir index-argv-by-rank", NULL, kn_flag_refuse, 0, NULL},
    {"file preload-files xml-file xterm report-uri", "VALUE", kn_flag_refuse, 0, NULL},
    {0},
};

const struct kn_flag kn_program_parameters[] = {
    {"mca_base_envar_file_prefix mca_base_param_file_prefix", "", kn_flag_add_text,
     KN_AT(sources.parameter_files), NULL},
    {"mca_base_param_files mca_param_files", "", kn_flag_set_text,
     KN_AT(sources.optional_parameter_files), NULL},
    {"mca_base_param_file_path mca_base_param_file_path_force", "", kn_flag_add_text,
     KN_AT(sources.parameter_folders), NULL},
    {"orte_fork_agent odls_base_exec_agent", "", kn_flag_wrapper, 0, NULL},
    {"orte_do_not_launch", "", kn_flag_set_switch, KN_AT(is_dry_run), NULL},
    {"opal_set_max_sys_limits prte_set_max_sys_limits", "", check_limits, 0, NULL},
    {"pmix_server_uri", "", share_names, 0, NULL},
    {0},
};

const struct kn_flag kn_program_variables[] = {
    {"MPIEXEC_UNIVERSE_SIZE", "", set_universe, KN_AT(universe_size), NULL},
    {"HYDRA_CONFIG_FILE", "", kn_flag_set_text, KN_AT(sources.hydra_file), NULL},
    {"I_MPI_HYDRA_NAMESERVER", "", share_names, 0, NULL},
    {"I_MPI_GTOOL", "", refuse_tool, 0, NULL},
    {0},
};
