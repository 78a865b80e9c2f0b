/* The tables of mpiexec's flags. */
#pragma once

#include "plan/options.h"

/* Each overrides those before it. */
enum kn_flag_source {
    KN_FROM_DEFAULTS,
    KN_FROM_ENVIRONMENT, /* or from a file of Open MPI's parameters */
    KN_FROM_COMMAND,     /* or from its program file */
};

/* One use of a flag. */
struct kn_flag_use {
    struct kn_options *options;
    const char *name;         /* as it was written, for messages */
    const char *own_name;     /* without dashes */
    const char *value;        /* NULL for a flag that takes none */
    const char *second_value; /* of a flag that takes NAME VALUE */
    void *field;
    enum kn_flag_source source;
    bool is_for_one_program; /* it stands with a program after a colon or in a program file */
};

struct kn_flag {
    const char *names;      /* without dashes, separated by spaces */
    const char *value_name; /* NULL for a flag that takes none */
    void (*apply)(const struct kn_flag_use *use);
    size_t offset;    /* of the field in struct kn_options */
    const char *help; /* NULL where the heading says it all */
};

#define KN_AT(field) offsetof(struct kn_options, field)
#define KN_HEADING(text)                                                                           \
    {                                                                                              \
        "", NULL, NULL, 0, text                                                                    \
    }

/*
 * In the order of --help, up to a NULL. A row whose names are empty is a heading, and one whose
 * names are NULL ends its table.
 */
extern const struct kn_flag *const kn_flag_tables[];

/* Letter case counts only in a name of one letter. NULL if there is no such flag. */
const struct kn_flag *kn_flag_find(const char *name);

/* Likewise for one of Open MPI's parameters, and for a variable such as MPIEXEC_TIMEOUT. */
const struct kn_flag *kn_flag_find_parameter(const char *name);
const struct kn_flag *kn_flag_find_variable(const char *name);

/* The closest name, or NULL. */
const char *kn_flag_suggest(const char *name);

void kn_flag_apply(const struct kn_flag *flag, struct kn_flag_use use);

/* The value as a number of at least `least`. */
uint32_t kn_flag_number(const struct kn_flag_use *use, const char *text, uint32_t least);

/* The value as a switch, in any launcher's spelling. */
bool kn_flag_is_true(const struct kn_flag_use *use);

/* What the plainest flags do with their field. */
void kn_flag_ignore(const struct kn_flag_use *use);
void kn_flag_warn_ignored(const struct kn_flag_use *use);
_Noreturn void kn_flag_refuse(const struct kn_flag_use *use);
void kn_flag_refuse_if_true(const struct kn_flag_use *use);
void kn_flag_set_switch(const struct kn_flag_use *use);
void kn_flag_set_opposite(const struct kn_flag_use *use);
void kn_flag_turn_on(const struct kn_flag_use *use);
void kn_flag_turn_off(const struct kn_flag_use *use);
void kn_flag_set_text(const struct kn_flag_use *use);
void kn_flag_add_text(const struct kn_flag_use *use);
void kn_flag_set_count(const struct kn_flag_use *use);

/* Whether `word`, in any letter case, is one of the space-separated lower-case `patterns`. */
static inline bool kn_flag_word_is(const char *word, const char *patterns)
{
    return kn_word_matches(kn_word_lower(word), patterns);
}

/* For a value that is a list of words, of which this one means nothing. */
_Noreturn void kn_flag_refuse_word(const struct kn_flag_use *use, const char *word);
