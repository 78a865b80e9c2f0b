/* Flags come from four lists. All are read before any takes effect, since a flag may name a file of
 * further flags that count for less than itself, or drop a default. */
#include "plan/options.h"

#include <string.h>
#include <unistd.h>

#include "base/settings_file.h"
#include "common/die.h"
#include "common/pool.h"
#include "control/message.h"
#include "plan/environment_flags.h"
#include "plan/flag_list.h"
#include "plan/parameter_file.h"

enum { DEFAULT_FAN_OUT = 32 };

/* Each overrides those before it. */
enum { DEFAULTS, FILES, VARIABLES, COMMAND, LISTS };

/* An offset below the member wraps round to a large one. */
#define SETS_PART_OF(item, member)                                                                 \
    ((item)->flag && (item)->flag->offset - KN_AT(member) < sizeof((struct kn_options *)0)->member)

static void apply(struct kn_options *options, const struct kn_flag_item *item)
{
    struct kn_flag_use use = item->use;
    use.options = options;
    kn_flag_apply(item->flag, use);
}

static void find_sources(struct kn_options *options, const struct kn_flag_list *list, size_t first)
{
    for (size_t i = first; i < list->count; i++)
        if (SETS_PART_OF(&list->items[i], sources))
            apply(options, &list->items[i]);
}

/* For flags that stand apart from the command line. */
static void check_job_flags(const struct kn_flag_list *list, bool may_name_files)
{
    for (const struct kn_flag_item *item = list->items; item < list->items + list->count; item++) {
        if (!item->flag)
            kn_die("%s\"%s\" is not a flag", item->use.name, *item->words.items);
        if (SETS_PART_OF(item, next))
            kn_die("%s is for one program, so it belongs on the command line", item->use.name);
        bool names_files = SETS_PART_OF(item, sources.parameter_files) ||
                           SETS_PART_OF(item, sources.parameter_folders) ||
                           SETS_PART_OF(item, sources.optional_parameter_files);
        if (SETS_PART_OF(item, sources) && !(names_files && may_name_files))
            kn_die("%s belongs on the command line", item->use.name);
    }
}

static void read_program_file(struct kn_options *options, struct kn_flag_list *command)
{
    const char *path = options->sources.program_file;
    size_t first = command->count;
    kn_flag_list_read_file(command, path, "program file");
    for (size_t i = first; i < command->count; i++)
        if (SETS_PART_OF(&command->items[i], sources.program_file))
            kn_die("%s: a program file cannot name another", command->items[i].use.name);
    find_sources(options, command, first);
}

static const char *place_of_defaults(void)
{
    int line = kn_setting_line(KOINE_MPIEXEC_FLAGS);
    return line ? kn_pool_format("%s:%d", kn_settings_file()->path, line)
                : kn_settings[KOINE_MPIEXEC_FLAGS].name;
}

static void read_defaults(struct kn_flag_list *defaults)
{
    if (kn_settings_file_check() != MPI_SUCCESS)
        kn_die("%s", kn_fault());
    kn_flag_list_read_text(defaults, kn_setting_text(KOINE_MPIEXEC_FLAGS),
                           kn_pool_format("%s: ", place_of_defaults()));
    check_job_flags(defaults, true);
}

/* A flag, its other spellings and the variables that stand for it are all alike. */
static bool are_alike(const struct kn_flag *one, const struct kn_flag *other)
{
    return other && one->apply == other->apply && one->offset == other->offset;
}

static bool is_dropped(const struct kn_flag *flag, struct kn_words dropped)
{
    bool is_named = false;
    for (size_t i = 0; i < dropped.count; i++) {
        const char *name = dropped.items[i] + strspn(dropped.items[i], "-");
        is_named |= kn_flag_word_is(name, "all") ||
                    are_alike(flag, kn_flag_find(name) ?: kn_flag_find_parameter(name));
    }
    return is_named;
}

static void check_dropped_names(struct kn_words dropped)
{
    for (size_t i = 0; i < dropped.count; i++) {
        const char *name = dropped.items[i] + strspn(dropped.items[i], "-");
        if (!kn_flag_word_is(name, "all") && !kn_flag_find(name) && !kn_flag_find_parameter(name))
            kn_die("-no-default needs the name of a flag or a parameter, or all, not \"%s\"", name);
    }
}

/* Of -map-by slot:PE=2 nothing may remain beside a later -map-by node. Variables add up. */
static bool is_replaced(const struct kn_flag_item *item, const struct kn_flag_list lists[LISTS])
{
    if (SETS_PART_OF(item, environment) || SETS_PART_OF(item, sources))
        return false;
    for (int later = DEFAULTS + 1; later < LISTS; later++)
        for (size_t i = 0; i < lists[later].count; i++)
            if (are_alike(item->flag, lists[later].items[i].flag))
                return true;
    return false;
}

static void drop_defaults(struct kn_flag_list lists[LISTS], struct kn_words dropped)
{
    struct kn_flag_list *defaults = &lists[DEFAULTS];
    size_t kept = 0;
    for (size_t i = 0; i < defaults->count; i++)
        if (!is_dropped(defaults->items[i].flag, dropped) &&
            !is_replaced(&defaults->items[i], lists))
            defaults->items[kept++] = defaults->items[i];
    defaults->count = kept;
}

static const char *describe_defaults(const struct kn_flag_list *defaults)
{
    struct kn_words words = {0};
    for (size_t i = 0; i < defaults->count; i++)
        for (size_t j = 0; j < defaults->items[i].words.count; j++)
            kn_words_add(&words, kn_word_quote(defaults->items[i].words.items[j]));
    return words.count ? kn_pool_format("defaults from %s: %s", place_of_defaults(),
                                        kn_words_join(words, " "))
                       : NULL;
}

/* Intel's launcher and MVAPICH's ranks also obey their variables when these come by -genv. */
static void add_assigned_variables(struct kn_flag_list *variables,
                                   const struct kn_flag_list *command)
{
    size_t programs = 0;
    for (size_t i = 0; i < command->count; i++)
        programs += !command->items[i].flag;
    for (const struct kn_flag_item *item = command->items; item < command->items + command->count;
         item++) {
        bool is_own = SETS_PART_OF(item, next.environment);
        if (!(is_own || SETS_PART_OF(item, environment)) || !item->use.second_value ||
            !kn_word_matches(item->use.value, "I_MPI_* MV2_* MVP_*"))
            continue;
        size_t before = variables->count;
        kn_flag_list_add_variable(variables,
                                  kn_pool_format("%s=%s", item->use.value, item->use.second_value));
        if (variables->count > before && is_own && programs > 1)
            kn_die("%s %s is not supported for one of several programs; give it by -genv",
                   item->use.name, item->use.value);
    }
}

static void read_other_lists(struct kn_options *options, struct kn_flag_list lists[LISTS])
{
    for (char **variable = environ; *variable; variable++)
        kn_flag_list_add_variable(&lists[VARIABLES], *variable);
    add_assigned_variables(&lists[VARIABLES], &lists[COMMAND]);
    struct kn_words dropped = options->sources.dropped_defaults;
    check_dropped_names(dropped);
    if (!is_dropped(&(struct kn_flag){0}, dropped))
        read_defaults(&lists[DEFAULTS]);
    drop_defaults(lists, dropped);

    options->sources = (struct kn_flag_sources){0};
    for (int i = 0; i < LISTS; i++)
        find_sources(options, &lists[i], 0);
    /* Hydra too passes over a file that is not there. */
    const char *hydra_file = options->sources.hydra_file;
    if (hydra_file && !options->sources.program_file && access(hydra_file, F_OK) == 0)
        kn_flag_list_read_file(&lists[FILES], hydra_file, "file of flags");
    kn_parameter_files_read(&lists[FILES], &options->sources);
    check_job_flags(&lists[FILES], false);
    drop_defaults(lists, dropped);
    options->defaults = describe_defaults(&lists[DEFAULTS]);
}

static void apply_list(struct kn_options *options, const struct kn_flag_list *list)
{
    for (const struct kn_flag_item *item = list->items; item < list->items + list->count; item++) {
        if (!item->flag) {
            options->next.arguments = item->words;
            KN_APPEND(options->programs, options->program_count) = options->next;
            options->next = (struct kn_program_options){0};
        } else if (!SETS_PART_OF(item, sources)) {
            apply(options, item);
        }
    }
}

void kn_options_parse(struct kn_options *options, struct kn_words arguments)
{
    *options = (struct kn_options){.fan_out = DEFAULT_FAN_OUT, .readers = "0"};
    options->adopts_parent = arguments.count && !strcmp(*arguments.items, KN_ADOPT_FLAG);
    if (options->adopts_parent)
        arguments = (struct kn_words){arguments.items + 1, arguments.count - 1};
    struct kn_flag_list lists[LISTS] = {[DEFAULTS] = {.source = KN_FROM_DEFAULTS},
                                        [FILES] = {.source = KN_FROM_ENVIRONMENT},
                                        [VARIABLES] = {.source = KN_FROM_ENVIRONMENT},
                                        [COMMAND] = {.source = KN_FROM_COMMAND}};
    kn_flag_list_read(&lists[COMMAND], arguments, "");
    find_sources(options, &lists[COMMAND], 0);
    if (options->sources.wants_help || options->sources.wants_version)
        return;
    if (options->sources.program_file)
        read_program_file(options, &lists[COMMAND]);
    read_other_lists(options, lists);

    for (int i = 0; i < COMMAND; i++)
        apply_list(options, &lists[i]);
    size_t weaker_assignments = options->environment.assignments.count;
    apply_list(options, &lists[COMMAND]);
    kn_environment_insert_list(options, weaker_assignments);

    if (options->adopts_parent) {
        KN_APPEND(options->programs, options->program_count).rank_count = 1;
        options->readers = "";
        options->allows_srun = true;
    } else if (!options->program_count && options->sources.program_file) {
        kn_die("the program file %s names no program", options->sources.program_file);
    } else if (!options->program_count || options->next.rank_count) {
        kn_die("no program to run; write `mpiexec -n 4 ./program`, or see mpiexec --help");
    }
}
