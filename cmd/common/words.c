#include "common/words.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "common/pool.h"

void kn_words_add(struct kn_words *words, const char *word)
{
    KN_APPEND(words->items, words->count) = (char *)word;
}

void kn_words_extend(struct kn_words *words, struct kn_words more)
{
    for (size_t i = 0; i < more.count; i++)
        kn_words_add(words, more.items[i]);
}

struct kn_words kn_words_split(const char *text, const char *separators)
{
    struct kn_words words = {0};
    char *rest = kn_pool_copy(text ? text : "");
    for (char *word; (word = strsep(&rest, separators));)
        if (*word)
            kn_words_add(&words, word);
    return words;
}

char *kn_words_join(struct kn_words words, const char *separator)
{
    size_t length = 1;
    for (size_t i = 0; i < words.count; i++)
        length += strlen(words.items[i]) + strlen(separator);
    char *text = kn_pool_alloc(length, 1);
    char *end = text;
    for (size_t i = 0; i < words.count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), words.items[i]);
    return text;
}

const char *kn_words_value(struct kn_words words, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < words.count; i++)
        if (strncmp(words.items[i], name, length) == 0 && words.items[i][length] == '=')
            return words.items[i] + length + 1;
    return NULL;
}

char *kn_word_name(const char *assignment)
{
    return kn_pool_text(assignment, strcspn(assignment, "="));
}

char *kn_word_lower(const char *word)
{
    char *lower = kn_pool_copy(word);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

bool kn_word_matches(const char *word, const char *patterns)
{
    while (*patterns) {
        size_t length = strcspn(patterns, " ");
        if (*patterns == *word || strchr("*?[", *patterns)) {
            char pattern[length + 1];
            snprintf(pattern, sizeof pattern, "%.*s", (int)length, patterns);
            if (fnmatch(pattern, word, 0) == 0)
                return true;
        }
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

const char *kn_word_quote(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    if (*word && !word[strspn(word, plain)])
        return word;
    char *quoted = kn_pool_alloc(4 * strlen(word) + 3, 1);
    char *end = quoted;
    *end++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            end = stpcpy(end, "'\\'");
        *end++ = *word;
    }
    *end = '\'';
    return quoted;
}
