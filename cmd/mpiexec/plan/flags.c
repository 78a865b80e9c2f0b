#include "plan/flags.h"

#include <err.h>
#include <string.h>

#include "base/suggest.h"
#include "common/die.h"
#include "common/number.h"
#include "plan/ending_flags.h"
#include "plan/environment_flags.h"
#include "plan/launch_flags.h"
#include "plan/output_flags.h"
#include "plan/placement_flags.h"
#include "plan/program_flags.h"

const struct kn_flag *const kn_flag_tables[] = {
    kn_program_flags, kn_environment_flags, kn_placement_flags, kn_output_flags,
    kn_ending_flags,  kn_launch_flags,      kn_other_flags,     NULL};

static const struct kn_flag *const parameter_tables[] = {kn_program_parameters,
                                                         kn_environment_parameters,
                                                         kn_placement_parameters,
                                                         kn_output_parameters,
                                                         kn_ending_parameters,
                                                         kn_launch_parameters,
                                                         NULL};

static const struct kn_flag *const variable_tables[] = {
    kn_program_variables, kn_environment_variables, kn_placement_variables,
    kn_ending_variables,  kn_launch_variables,      NULL};

uint32_t kn_flag_number(const struct kn_flag_use *use, const char *text, uint32_t least)
{
    uint32_t number;
    if (!kn_number_parse(text, &number) || number < least)
        kn_die("%s needs a number from %u to %d, not \"%s\"", use->name, least, INT32_MAX, text);
    return number;
}

bool kn_flag_is_true(const struct kn_flag_use *use)
{
    uint32_t number;
    if (kn_number_parse(use->value, &number))
        return number;
    if (kn_flag_word_is(use->value, "f false n no off disable disabled"))
        return false;
    if (!kn_flag_word_is(use->value, "t true y yes on enable enabled"))
        kn_die("%s needs true or false, not \"%s\"", use->name, use->value);
    return true;
}

void kn_flag_refuse_word(const struct kn_flag_use *use, const char *word)
{
    kn_die("%s does not know \"%s\" in %s", use->name, word, use->value);
}

void kn_flag_ignore(const struct kn_flag_use *use)
{
}

void kn_flag_warn_ignored(const struct kn_flag_use *use)
{
    warnx("%s is not supported and has no effect", use->name);
}

void kn_flag_refuse(const struct kn_flag_use *use)
{
    kn_die("%s is not supported, and the job would not do the same without it", use->name);
}

void kn_flag_refuse_if_true(const struct kn_flag_use *use)
{
    if (kn_flag_is_true(use))
        kn_flag_refuse(use);
}

void kn_flag_turn_on(const struct kn_flag_use *use)
{
    *(bool *)use->field = true;
}

void kn_flag_turn_off(const struct kn_flag_use *use)
{
    *(bool *)use->field = false;
}

void kn_flag_set_switch(const struct kn_flag_use *use)
{
    *(bool *)use->field = kn_flag_is_true(use);
}

void kn_flag_set_opposite(const struct kn_flag_use *use)
{
    *(bool *)use->field = !kn_flag_is_true(use);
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

const struct kn_flag *kn_flag_find_parameter(const char *name)
{
    return find_in(parameter_tables, name);
}

const struct kn_flag *kn_flag_find_variable(const char *name)
{
    if (kn_word_matches(name, "OMPI_MCA_* PRTE_MCA_*"))
        return kn_flag_find_parameter(name + strlen("OMPI_MCA_"));
    return kn_word_matches(name, "MPI* HYDRA_* I_MPI_* MV2_* MVP_*")
               ? find_in(variable_tables, name)
               : NULL;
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
