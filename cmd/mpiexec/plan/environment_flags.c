#include "plan/environment_flags.h"

#include <stdlib.h>
#include <string.h>

#include "common/die.h"
#include "common/pool.h"

static void assign(const struct kn_flag_use *use, struct kn_environment_options *environment,
                   const char *assignment)
{
    const char *name = kn_word_name(assignment);
    if (!*name)
        kn_die("%s needs the name of a variable", use->name);
    if (use->source != KN_FROM_DEFAULTS || !getenv(name))
        kn_words_add(&environment->assignments, assignment);
}

static void set_variable(const struct kn_flag_use *use)
{
    assign(use, use->field, kn_pool_format("%s=%s", use->value, use->second_value));
}

static void set_or_forward(const struct kn_flag_use *use,
                           struct kn_environment_options *environment, const char *word)
{
    if (strchr(word, '=')) {
        assign(use, environment, word);
        return;
    }
    kn_words_add(&environment->names, word);
    /* So that it replaces an earlier assignment. */
    if (getenv(word))
        assign(use, environment, kn_pool_format("%s=%s", word, getenv(word)));
}

static void export_variable(const struct kn_flag_use *use)
{
    set_or_forward(use, use->is_for_one_program ? &use->options->next.environment : use->field,
                   use->value);
}

static void forward_only(const struct kn_flag_use *use)
{
    struct kn_environment_options *environment = use->field;
    environment->forwarding = KN_FORWARD_NAMED;
    kn_words_extend(&environment->names, kn_words_split(use->value, ","));
}

static void forward_all(const struct kn_flag_use *use)
{
    ((struct kn_environment_options *)use->field)->forwarding = KN_FORWARD_ALL;
}

static void forward_all_or_none(const struct kn_flag_use *use)
{
    use->options->environment.forwarding =
        kn_flag_word_is(use->value, "all") ? KN_FORWARD_ALL : KN_FORWARD_NAMED;
}

static void set_list(const struct kn_flag_use *use)
{
    kn_flag_set_text(use);
    use->options->variable_list_is_default = use->source == KN_FROM_DEFAULTS;
}

static void set_delimiter(const struct kn_flag_use *use)
{
    if (strlen(use->value) != 1)
        kn_die("%s needs one character, not \"%s\"", use->name, use->value);
    kn_flag_set_text(use);
}

static void prepend_library_path(const struct kn_flag_use *use)
{
    const char *old = kn_env("LD_LIBRARY_PATH");
    if (*use->value)
        assign(use, use->field,
               kn_pool_format("LD_LIBRARY_PATH=%s%s%s", use->value, old ? ":" : "", old ?: ""));
}

void kn_flag_give_setting(const struct kn_flag_use *use, enum kn_setting setting, const char *value)
{
    /* Koine's own settings count for more than another MPI's variables. */
    if (use->source == KN_FROM_COMMAND || !kn_env(kn_settings[setting].name))
        kn_words_add(&use->options->environment.assignments,
                     kn_pool_format("%s=%s", kn_settings[setting].name, value));
}

void kn_environment_insert_list(struct kn_options *options, size_t index)
{
    struct kn_words *assignments = &options->environment.assignments, all = *assignments;
    const bool is_default = options->variable_list_is_default;
    index = is_default ? 0 : index;
    *assignments = (struct kn_words){0};
    kn_words_extend(assignments, (struct kn_words){all.items, index});
    const struct kn_flag_use use = {.name = "mca_base_env_list",
                                    .source = is_default ? KN_FROM_DEFAULTS : KN_FROM_COMMAND};
    struct kn_words words =
        kn_words_split(options->variable_list, options->variable_delimiter ?: ";");
    for (size_t i = 0; i < words.count; i++)
        set_or_forward(&use, &options->environment, words.items[i]);
    for (size_t i = index; i < all.count; i++)
        kn_words_add(assignments, all.items[i]);
}

const struct kn_flag kn_environment_flags[] = {
    KN_HEADING("Variables"),
    {"x set-env", "NAME[=VALUE]", export_variable, KN_AT(environment), "set or forward a variable"},
    {"genv", "NAME VALUE", set_variable, KN_AT(environment), "set a variable for all programs"},
    {"genvlist", "NAMES", forward_only, KN_AT(environment), "forward only these variables"},
    {"genvnone", NULL, forward_only, KN_AT(environment), "forward no variable"},
    {"genvall", NULL, forward_all, KN_AT(environment),
     "forward all variables, which is the default"},
    {"env", "NAME VALUE", set_variable, KN_AT(next.environment),
     "set a variable for the program that follows"},
    {"envlist", "NAMES", forward_only, KN_AT(next.environment),
     "forward only these variables to it"},
    {"envnone", NULL, forward_only, KN_AT(next.environment), "forward no variable to it"},
    {"envall", NULL, forward_all, KN_AT(next.environment), "forward all variables to it"},
    {0},
};

const struct kn_flag kn_environment_parameters[] = {
    {"mca_base_env_list", "", set_list, KN_AT(variable_list), NULL},
    {"mca_base_env_list_delimiter", "", set_delimiter, KN_AT(variable_delimiter), NULL},
    {"plm_rsh_pass_libpath plm_ssh_pass_libpath", "", prepend_library_path, KN_AT(environment),
     NULL},
    {0},
};

const struct kn_flag kn_environment_variables[] = {
    {"HYDRA_ENV", "", forward_all_or_none, 0, NULL},
    {0},
};
