#include "plan/flags.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/suggest.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "control/message.h"
#include "plan/output_flags.h"
#include "plan/placement_flags.h"

uint32_t kn_flag_number(const struct kn_flag_use *use, const char *text, uint32_t least)
{
    uint32_t number;
    if (!kn_number_parse(text, &number) || number < least)
        kn_die("%s needs a number from %u to %d, not \"%s\"", use->name, least, INT32_MAX, text);
    return number;
}

void kn_flag_refuse_word(const struct kn_flag_use *use, const char *word)
{
    kn_die("%s does not know \"%s\" in %s", use->name, word, use->value);
}

static const char *second_value(const struct kn_flag_use *use)
{
    if (!use->rest->count)
        kn_die("%s %s needs a value", use->name, use->value);
    use->rest->count--;
    return *use->rest->items++;
}

void kn_flag_ignore(const struct kn_flag_use *use)
{
}

void kn_flag_warn_ignored(const struct kn_flag_use *use)
{
    warnx("%s is not supported and has no effect", use->name);
}

void kn_flag_turn_on(const struct kn_flag_use *use)
{
    *(bool *)use->field = true;
}

void kn_flag_turn_off(const struct kn_flag_use *use)
{
    *(bool *)use->field = false;
}

void kn_flag_set_text(const struct kn_flag_use *use)
{
    *(const char **)use->field = use->value;
}

void kn_flag_add_text(const struct kn_flag_use *use)
{
    kn_words_add(use->field, use->value);
}

void kn_flag_set_count(const struct kn_flag_use *use)
{
    *(uint32_t *)use->field = use->value ? kn_flag_number(use, use->value, 1) : 1;
}

static void set_timeout(const struct kn_flag_use *use)
{
    use->options->timeout_seconds =
        strcmp(use->value, "-1") ? kn_flag_number(use, use->value, 0) : 0;
}

static void set_universe(const struct kn_flag_use *use)
{
    if (strcasecmp(use->value, "system") != 0 && strcasecmp(use->value, "infinite") != 0)
        kn_flag_set_count(use);
}

static void set_input(const struct kn_flag_use *use)
{
    if (strcasecmp(use->value, "all") == 0)
        kn_die("%s all is not supported; name one rank, or have each rank open a file", use->name);
    use->options->input_rank =
        strcasecmp(use->value, "none") == 0 ? KN_EVERY : kn_flag_number(use, use->value, 0);
}

static void prefix_ranks(const struct kn_flag_use *use)
{
    use->options->output.prefix = "[%r] ";
}

static void start_without_tree(const struct kn_flag_use *use)
{
    if (!kn_word_matches(use->value, "0 false no"))
        use->options->fan_out = INT32_MAX;
}

static void assign(const struct kn_flag_use *use, struct kn_environment_options *environment,
                   const char *assignment)
{
    if (*assignment == '=')
        kn_die("%s needs the name of a variable", use->name);
    kn_words_add(&environment->assignments, assignment);
}

static void set_variable(const struct kn_flag_use *use)
{
    bool is_whole = strchr(use->value, '=');
    assign(use, use->field,
           is_whole ? use->value : kn_pool_format("%s=%s", use->value, second_value(use)));
}

static void export_variable(const struct kn_flag_use *use)
{
    struct kn_options *options = use->options;
    struct kn_environment_options *environment =
        options->program_count ? &options->next.environment : &options->environment;
    if (strchr(use->value, '='))
        assign(use, environment, use->value);
    else
        kn_words_add(&environment->names, use->value);
}

static void forward_only(const struct kn_flag_use *use)
{
    struct kn_environment_options *environment = use->field;
    environment->is_selective = true;
    kn_words_extend(&environment->names, kn_words_split(use->value, ","));
}

static void give_setting(const struct kn_flag_use *use, enum kn_setting setting, const char *value)
{
    assign(use, &use->options->environment,
           kn_pool_format("%s=%s", kn_settings[setting].name, value));
}

static void explain(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_EXPLAIN, "on");
}

static void explain_as_json(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_EXPLAIN, "json");
}

static void profile(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_PROFILE, "on");
}

static void write_timeline(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_TIMELINE, use->value);
}

static void keep_libraries(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_REDIRECT, "off");
}

static void set_error_handler(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_INITIAL_ERRHANDLER, use->value);
}

static void set_memory_kinds(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_MEMORY_KINDS, use->value);
}

static void include_interfaces(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_TCP_INTERFACES, use->value);
}

static void exclude_interfaces(const struct kn_flag_use *use)
{
    give_setting(use, KOINE_TCP_INTERFACES, kn_pool_format("^%s", use->value));
}

static void set_ports(const struct kn_flag_use *use)
{
    uint32_t low;
    uint32_t high;
    if (!kn_range_parse(use->value, ":-", &low, &high) || high > UINT16_MAX)
        kn_die("%s needs a range of ports such as 50000:50100, not \"%s\"", use->name, use->value);
    if (high)
        give_setting(use, KOINE_TCP_PORTS, kn_pool_format("%u-%u", low, high));
}

/* Open MPI gives the range as two parameters, in either order. */
static void set_port_bound(const struct kn_flag_use *use)
{
    kn_flag_set_count(use);
    uint32_t low = use->options->lowest_port ? use->options->lowest_port : 1024;
    uint32_t count = use->options->port_count ? use->options->port_count : UINT16_MAX;
    if (low > UINT16_MAX)
        kn_die("%s needs a port, not %u", use->name, low);
    give_setting(use, KOINE_TCP_PORTS,
                 kn_pool_format("%u-%u", low, KN_MIN(low + count - 1, UINT16_MAX)));
}

static void set_parameter(const struct kn_flag_use *use);

static const struct kn_flag program_flags[] = {
    KN_HEADING("For the program that follows"),
    {"n np c", "N", kn_flag_set_count, KN_AT(next.rank_count),
     "start N ranks; by default, one for each slot"},
    {"wdir wd", "FOLDER", kn_flag_set_text, KN_AT(next.directory), "start in this directory"},
    {"path", "FOLDER", kn_flag_set_text, KN_AT(next.search_path),
     "look for the program here first"},
    {"env", "NAME VALUE", set_variable, KN_AT(next.environment), "set a variable"},
    {"envlist", "NAMES", forward_only, KN_AT(next.environment), "forward only these variables"},
    {"envnone", NULL, forward_only, KN_AT(next.environment), "forward no variable"},

    KN_HEADING("For all programs"),
    {"x set-env", "NAME[=VALUE]", export_variable, 0, "set or forward a variable"},
    {"genv", "NAME VALUE", set_variable, KN_AT(environment), "set a variable"},
    {"genvlist", "NAMES", forward_only, KN_AT(environment), "forward only these variables"},
    {"genvnone", NULL, forward_only, KN_AT(environment), "forward no variable"},
    {"gwdir", "FOLDER", kn_flag_set_text, KN_AT(directory), "start in this directory"},
    {"app configfile", "FILE", kn_flag_set_text, KN_AT(program_file),
     "read the programs from a file, one on a line"},
    {"usize", "N", set_universe, KN_AT(universe_size), "set MPI_UNIVERSE_SIZE"},
    {"initial-errhandler mpi-initial-errhandler", "NAME", set_error_handler, 0,
     "start with this error handler, such as mpi_errors_return"},
    {"memory-alloc-kinds mpi-memory-alloc-kinds", "LIST", set_memory_kinds, 0,
     "ask for these kinds of memory"},
    {"no-redirect", NULL, keep_libraries, 0,
     "leave programs the MPI library that they were built for"},
    {0},
};

static const struct kn_flag job_flags[] = {
    KN_HEADING("Input and output"),
    {"stdin", "RANK", set_input, 0, "give standard input to this rank, or to none"},
    {"l prepend-rank", NULL, prefix_ranks, 0, "start each line with [RANK]"},
    {"prepend-pattern", "PATTERN", kn_flag_set_text, KN_AT(output.prefix),
     "start each line with this; %r is the rank, %h the host"},
    {"tag-output", NULL, kn_flag_turn_on, KN_AT(output.tags),
     "start each line with [1,RANK]<stdout>:"},
    {"timestamp-output prepend-timestamp", NULL, kn_flag_turn_on, KN_AT(output.timestamps),
     "start each line with the time"},
    {"buffered-output", NULL, kn_flag_turn_on, KN_AT(output.is_buffered),
     "give each rank a pipe for standard output, not a terminal"},
    {"merge-stderr-to-stdout", NULL, kn_flag_turn_on, KN_AT(output.merge),
     "send standard error to standard output"},
    {"outfile-pattern outfile", "PATTERN", kn_flag_set_text, KN_AT(output.file_patterns[0]),
     "write standard output to files"},
    {"errfile-pattern errfile", "PATTERN", kn_flag_set_text, KN_AT(output.file_patterns[1]),
     "write standard error to files"},
    {"output-filename output-directory", "FOLDER", kn_flag_output_folder, 0,
     "copy output to FOLDER/1/rank.RANK/stdout and stderr"},
    {"output", "LIST", kn_flag_output, 0,
     "any of: tag, timestamp, merge, dir=FOLDER, file=NAME, nocopy"},

    KN_HEADING("Ending"),
    {"timeout", "SECONDS", set_timeout, 0, "end the job after this time, with status 110"},
    {"enable-recovery disable-auto-cleanup continuous", NULL, kn_flag_turn_on,
     KN_AT(survives_failures), "let the other ranks go on when one fails"},

    KN_HEADING("Reaching other hosts"),
    {"launcher bootstrap", "NAME", kn_flag_set_text, KN_AT(launcher),
     "start ranks through: ssh, rsh, slurm, lsf, sge, fork"},
    {"launcher-exec bootstrap-exec", "COMMAND", kn_flag_set_text, KN_AT(launcher_command),
     "run this in place of ssh or srun"},
    {"launcher-exec-args bootstrap-exec-args", "WORDS", kn_flag_set_text, KN_AT(launcher_arguments),
     "give these to ssh or srun"},
    {"fan-out", "N", kn_flag_set_count, KN_AT(fan_out), "log in to at most N hosts from each host"},
    {"iface", "NAMES", include_interfaces, 0, "let TCP use only these interfaces"},
    {"port-range", "LOW:HIGH", set_ports, 0, "let TCP listen only on these ports"},
    {"allow-under-srun", NULL, kn_flag_turn_on, KN_AT(allows_srun),
     "run a separate job in each task of srun"},

    KN_HEADING("Other"),
    {"explain", NULL, explain, 0, "have the job say what Koine chose"},
    {"explain-json", NULL, explain_as_json, 0, "the same, as a line of JSON"},
    {"profile", NULL, profile, 0, "have the job say where its time went"},
    {"timeline", "FILE", write_timeline, 0, "also write a timeline of its MPI calls, for Perfetto"},
    {"mca gmca prtemca pmixmca gpmixmca omca", "NAME VALUE", set_parameter, 0,
     "set one of Open MPI's parameters; most have no effect"},
    {"V version info", NULL, kn_flag_turn_on, KN_AT(wants_version), "print the version"},
    {"h help", NULL, kn_flag_turn_on, KN_AT(wants_help), "print every flag"},

    KN_HEADING("Accepted, and not needed"),
    {"allow-run-as-root genvall envall q quiet v verbose d debug-devel "
     "debug-daemons debug-daemons-file get-stack-traces report-state-on-timeout "
     "display-allocation display-devel-allocation display-topo print-all-exitcodes print-rank-map "
     "enable-x disable-x noprefix no-app-prefix enable-auto-cleanup disable-recovery "
     "disable-hostname-propagation do-not-resolve pmi-port ordered-output leave-session-attached "
     "novm show-progress use-regexp fwd-mpirun-port silent-abort",
     NULL, kn_flag_ignore, 0, NULL},
    {"prefix pmix-prefix app-pmix-prefix am rmk topolib demux localhost tmpdir launch-agent "
     "personality nameserver ompi-server runtime-options forward-signals",
     "VALUE", kn_flag_ignore, 0, NULL},

    KN_HEADING("Not supported, and ignored with a warning"),
    {"xml s preload-binary set-cwd-to-session-dir index-argv-by-rank "
     "report-child-jobs-separately output-proctable",
     NULL, kn_flag_warn_ignored, 0, NULL},
    {"tune file preload-files xml-file xterm report-pid report-uri "
     "max-restarts",
     "VALUE", kn_flag_warn_ignored, 0, NULL},
    {0},
};

const struct kn_flag *const kn_flag_tables[] = {program_flags, kn_placement_flags, job_flags, NULL};

/* Open MPI's parameters that matter here, from --mca or from OMPI_MCA_ and PRTE_MCA_ variables. */
static const struct kn_flag parameters[] = {
    {"plm_rsh_agent plm_ssh_agent orte_rsh_agent", "", kn_flag_set_text, KN_AT(launcher_command),
     NULL},
    {"plm_rsh_args plm_ssh_args", "", kn_flag_set_text, KN_AT(launcher_arguments), NULL},
    {"plm_rsh_no_tree_spawn plm_ssh_no_tree_spawn", "", start_without_tree, 0, NULL},
    {"btl_tcp_if_include", "", include_interfaces, 0, NULL},
    {"btl_tcp_if_exclude", "", exclude_interfaces, 0, NULL},
    {"btl_tcp_port_min_v4", "", set_port_bound, KN_AT(lowest_port), NULL},
    {"btl_tcp_port_range_v4", "", set_port_bound, KN_AT(port_count), NULL},
    {0},
};

static const struct kn_flag variables[] = {
    {"MPIEXEC_TIMEOUT", "", set_timeout, 0, NULL},
    {"MPIEXEC_UNIVERSE_SIZE", "", set_universe, KN_AT(universe_size), NULL},
    {"MPIEXEC_PORT_RANGE MPIEXEC_PORTRANGE MPICH_PORT_RANGE", "", set_ports, 0, NULL},
    {"HYDRA_IFACE", "", include_interfaces, 0, NULL},
    {"HYDRA_LAUNCHER HYDRA_BOOTSTRAP", "", kn_flag_set_text, KN_AT(launcher), NULL},
    {"HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC", "", kn_flag_set_text, KN_AT(launcher_command),
     NULL},
    {"HYDRA_LAUNCHER_EXTRA_ARGS", "", kn_flag_set_text, KN_AT(launcher_arguments), NULL},
    {0},
};

static const struct kn_flag *const parameter_tables[] = {parameters, kn_placement_parameters, NULL};
static const struct kn_flag *const variable_tables[] = {variables, kn_placement_variables, NULL};

static const struct kn_flag *find_in_table(const struct kn_flag *table, const char *name)
{
    size_t length = strlen(name);
    for (const struct kn_flag *flag = table; length && flag->names; flag++)
        for (const char *known = flag->names; *known; known += *known == ' ') {
            size_t known_length = strcspn(known, " ");
            if (known_length == length &&
                (length == 1 ? *known == *name : !strncasecmp(known, name, length)))
                return flag;
            known += known_length;
        }
    return NULL;
}

static const struct kn_flag *find_in(const struct kn_flag *const *tables, const char *name)
{
    const struct kn_flag *flag = NULL;
    while (!flag && *tables)
        flag = find_in_table(*tables++, name);
    return flag;
}

const struct kn_flag *kn_flag_find(const char *name)
{
    return find_in(kn_flag_tables, name);
}

const char *kn_flag_suggest(const char *name)
{
    struct kn_suggestion suggestion = {.given = name};
    for (const struct kn_flag *const *table = kn_flag_tables; *table; table++)
        for (const struct kn_flag *flag = *table; flag->names; flag++) {
            struct kn_words names = kn_words_split(flag->names, " ");
            for (size_t j = 0; j < names.count; j++)
                kn_suggestion_offer(&suggestion, names.items[j]);
        }
    return suggestion.best;
}

void kn_flag_apply(const struct kn_flag *flag, struct kn_flag_use use)
{
    use.field = (char *)use.options + flag->offset;
    flag->apply(&use);
}

static void set_parameter(const struct kn_flag_use *use)
{
    const char *value = second_value(use);
    const struct kn_flag *flag = find_in(parameter_tables, use->value);
    if (flag)
        kn_flag_apply(flag, (struct kn_flag_use){
                                .options = use->options, .name = use->value, .value = value});
}

void kn_flags_apply_environment(struct kn_options *options)
{
    for (char **variable = environ; *variable; variable++) {
        if (!kn_word_matches(*variable, "MPI*=?* HYDRA_*=?* OMPI_MCA_*=?* PRTE_MCA_*=?*"))
            continue;
        char *value = kn_pool_copy(*variable);
        const char *name = strsep(&value, "=");
        const struct kn_flag *flag = kn_word_matches(name, "????_MCA_*")
                                         ? find_in(parameter_tables, name + strlen("OMPI_MCA_"))
                                         : find_in(variable_tables, name);
        if (flag)
            kn_flag_apply(flag,
                          (struct kn_flag_use){.options = options, .name = name, .value = value});
    }
    /* Koine's own settings count for more than another MPI's variables. */
    struct kn_words foreign = options->environment.assignments;
    options->environment.assignments = (struct kn_words){0};
    for (size_t i = 0; i < foreign.count; i++)
        if (!kn_env(kn_pool_text(foreign.items[i], strcspn(foreign.items[i], "="))))
            kn_words_add(&options->environment.assignments, foreign.items[i]);
}
