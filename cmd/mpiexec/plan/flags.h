/* The tables of mpiexec's flags. */
#pragma once

#include "plan/options.h"

/* One use of a flag. */
struct kn_flag_use {
    struct kn_options *options;
    const char *name;     /* as it was written, for messages */
    const char *own_name; /* without dashes */
    const char *value;    /* NULL for a flag that takes none */
    void *field;
    struct kn_words *rest; /* the words after the value */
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

/* The closest name, or NULL. */
const char *kn_flag_suggest(const char *name);

void kn_flag_apply(const struct kn_flag *flag, struct kn_flag_use use);

/* Applies the variables that stand for flags, such as MPIEXEC_TIMEOUT. */
void kn_flags_apply_environment(struct kn_options *options);

/* The value as a number of at least `least`. */
uint32_t kn_flag_number(const struct kn_flag_use *use, const char *text, uint32_t least);

/* What the plainest flags do with their field. */
void kn_flag_ignore(const struct kn_flag_use *use);
void kn_flag_warn_ignored(const struct kn_flag_use *use);
void kn_flag_turn_on(const struct kn_flag_use *use);
void kn_flag_turn_off(const struct kn_flag_use *use);
void kn_flag_set_text(const struct kn_flag_use *use);
void kn_flag_add_text(const struct kn_flag_use *use);
void kn_flag_set_count(const struct kn_flag_use *use);

/* Whether `word`, in any letter case, is one of the space-separated lower-case `patterns`. */
static inline bool kn_flag_word_is(const char *word, const char *patterns)
{
    return kn_word_matches(kn_host_key(word), patterns);
}

/* For a value that is a list of words, of which this one means nothing. */
_Noreturn void kn_flag_refuse_word(const struct kn_flag_use *use, const char *word);
