#include "control/pmi_request.h"

#include <string.h>

#include "base/escape.h"

static bool has_many_lines(const char *request, size_t size)
{
    return size >= strlen("mcmd=") && memcmp(request, "mcmd=", strlen("mcmd=")) == 0;
}

bool kn_pmi_take(struct kn_bytes *bytes, struct kn_view *request)
{
    const char *ending = has_many_lines(bytes->data, bytes->size) ? "\nendcmd\n" : "\n";
    const char *end = bytes->size ? memmem(bytes->data, bytes->size, ending, strlen(ending)) : NULL;
    if (!end)
        return false;
    *request = (struct kn_view){bytes->data, (size_t)(end - bytes->data) + strlen(ending)};
    kn_bytes_consume(bytes, request->size);
    return true;
}

struct kn_words kn_pmi_parse(struct kn_view request)
{
    /* A large job makes millions of requests, so these are kept out of the pool. */
    static struct kn_bytes text, fields;
    kn_bytes_consume(&text, text.size);
    kn_bytes_consume(&fields, fields.size);
    kn_bytes_append(&text, request.data, request.size);
    kn_bytes_append(&text, "", 1);

    const char *separators = has_many_lines(request.data, request.size) ? "\n" : " \n";
    char *rest = text.data;
    for (char *field; (field = strsep(&rest, separators));)
        if (*field)
            kn_bytes_append(&fields, &field, sizeof field);
    struct kn_words words = {(char **)fields.data, fields.size / sizeof(char *)};
    bool is_escaped = kn_words_value(words, "escaped");
    for (size_t i = 0; is_escaped && i < words.count; i++)
        kn_unescape(words.items[i], words.items[i], text.size);
    return words;
}

const char *kn_pmi_field(struct kn_words fields, const char *name)
{
    const char *value = kn_words_value(fields, name);
    return value ? value : "";
}

const char *kn_pmi_command(struct kn_words fields)
{
    const char *name = kn_words_value(fields, "mcmd");
    return name ? name : kn_pmi_field(fields, "cmd");
}
