/* Words that a program may spell in any letter case. */
#pragma once

#include <string.h>

#include "base/compiler.h"

/* What follows `word`, which is in lower case, if `text` begins with it in any case; or else NULL.
 * strncasecmp() would follow the program's locale, and in Turkish "NATIVE" is not "native". */
static inline const char *kn_after_word(const char *text, const char *word)
{
    for (; *word; text++, word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
            return NULL;
    return text;
}

/* Blanks around it do not count. */
static inline bool kn_is_word(const char *text, const char *word)
{
    const char *rest = kn_after_word(text + strspn(text, " "), word);
    return rest && !rest[strspn(rest, " ")];
}
