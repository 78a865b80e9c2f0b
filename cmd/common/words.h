/* Lists of strings, such as command lines and environments, in the pool. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define KN_BLANKS " \t\r\n\v\f"

struct kn_words {
    char **items; /* ends with NULL, once there is an item */
    size_t count;
};

/* The list refers to `word` and does not copy it. */
void kn_words_add(struct kn_words *words, const char *word);
void kn_words_extend(struct kn_words *words, struct kn_words more);

/* The pieces of `text` between any of `separators`, without the empty ones. NULL has none. */
struct kn_words kn_words_split(const char *text, const char *separators);
char *kn_words_join(struct kn_words words, const char *separator);

/* The value in the first item of the form name=value, or NULL. */
const char *kn_words_value(struct kn_words words, const char *name);

/* The name in name=value, or all of a word without "=". */
char *kn_word_name(const char *assignment);

/* A copy in lower case. */
char *kn_word_lower(const char *word);

/* Whether `word` matches one of the space-separated shell `patterns`. */
bool kn_word_matches(const char *word, const char *patterns);

/* `word` in a form that a shell reads back as exactly that word. */
const char *kn_word_quote(const char *word);
