#include "base/escape.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>

static const char *format_for(unsigned char c)
{
    return c <= ' ' || c == '%' ? "%%%02X" : "%c";
}

char *kn_escape_to(char *word, const char *text)
{
    *word = '\0';
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        word += sprintf(word, format_for(*c), *c);
    return word;
}

void kn_escape(FILE *to, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(to, format_for(*c), *c);
}

void kn_unescape(const char *word, char *text, size_t room)
{
    for (; *word && room > 1; room--) {
        bool is_escape =
            *word == '%' && isxdigit((unsigned char)word[1]) && isxdigit((unsigned char)word[2]);
        *text++ = (char)(is_escape ? strtol((char[]){word[1], word[2], 0}, NULL, 16) : *word);
        word += is_escape ? 3 : 1;
    }
    *text = '\0';
}
