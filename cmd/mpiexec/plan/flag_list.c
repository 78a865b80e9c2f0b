#include "plan/flag_list.h"

#include <ctype.h>
#include <string.h>

#include "common/die.h"
#include "common/pool.h"
#include "control/bytes.h"
#include "plan/output_flags.h"
#include "plan/text_file.h"

static const char *take_word(struct kn_words *words)
{
    words->count--;
    return *words->items++;
}

static _Noreturn void refuse_flag(const char *written, const char *name, const char *place)
{
    const char *suggestion = kn_flag_suggest(name);
    if (suggestion)
        kn_die("%sunknown flag %s; did you mean %.*s%s?", place, written, (int)strspn(written, "-"),
               written, suggestion);
    kn_die("%sunknown flag %s; see mpiexec --help", place, written);
}

static void add(struct kn_flag_list *list, const struct kn_flag *flag, struct kn_flag_use use,
                struct kn_words words)
{
    use.source = list->source;
    if (flag)
        KN_APPEND(list->items, list->count) = (struct kn_flag_item){flag, use, words};
}

static void add_parameter(struct kn_flag_list *list, const char *name, const char *value,
                          const char *place, struct kn_words words)
{
    add(list, kn_flag_find_parameter(name),
        (struct kn_flag_use){
            .name = kn_pool_format("%s%s", place, name), .own_name = name, .value = value},
        words);
}

void kn_flag_list_add_parameter(struct kn_flag_list *list, const char *name, const char *value,
                                const char *place)
{
    add_parameter(list, name, value, place, (struct kn_words){0});
}

void kn_flag_list_add_variable(struct kn_flag_list *list, const char *assignment)
{
    const char *name = kn_word_name(assignment);
    const char *sign = assignment + strlen(name);
    if (*sign && sign[1])
        add(list, kn_flag_find_variable(name),
            (struct kn_flag_use){.name = name, .own_name = name, .value = sign + 1},
            (struct kn_words){0});
}

static void read_values(const struct kn_flag *flag, struct kn_flag_use *use, struct kn_words *words)
{
    if (use->value && !flag->value_name)
        kn_die("%s takes no value", use->name);
    if (!flag->value_name)
        return;
    if (!use->value && !words->count)
        kn_die("%s needs a value: %s", use->name, flag->value_name);
    use->value = use->value ?: take_word(words);
    if (strcmp(flag->value_name, "NAME VALUE") != 0)
        return;
    char *second = kn_pool_copy(use->value);
    use->value = strsep(&second, "=");
    if (!second && !words->count)
        kn_die("%s %s needs a value", use->name, use->value);
    use->second_value = second ?: take_word(words);
}

static void read_flag(struct kn_flag_list *list, struct kn_words *words, const char *place)
{
    struct kn_words all = *words;
    char *value = kn_pool_copy(take_word(words));
    const char *written = strsep(&value, "=");
    char *name = kn_pool_copy(written + strspn(written, "-"));
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    const struct kn_flag *flag = kn_flag_find(name);
    if (!flag && !value && kn_word_matches(name, "[nN][0-9]* np[0-9]*")) {
        value = name + strcspn(name, "0123456789");
        flag = kn_flag_find(kn_pool_text(name, (size_t)(value - name)));
    }
    if (!flag)
        refuse_flag(written, name, place);
    /* Intel's -s names the ranks that read, and Open MPI's takes no value. */
    if (strcmp(name, "s") == 0 && !value && words->count &&
        !isdigit((unsigned char)**words->items) && !kn_flag_names_readers(*words->items)) {
        flag = kn_flag_find("preload-binary");
        written = "-s, as --preload-binary,";
    }

    struct kn_flag_use use = {
        .name = kn_pool_format("%s%s", place, written), .own_name = name, .value = value};
    read_values(flag, &use, words);
    all.count -= words->count;
    if (use.second_value && flag == kn_flag_find("mca"))
        add_parameter(list, use.value, use.second_value, place, all);
    else
        add(list, flag, use, all);
}

void kn_flag_list_read(struct kn_flag_list *list, struct kn_words words, const char *place)
{
    for (bool is_first = !*place; words.count; is_first = false) {
        size_t first = list->count;
        while (words.count && **words.items == '-' && strcmp(*words.items, "--") != 0)
            read_flag(list, &words, place);
        if (words.count && strcmp(*words.items, "--") == 0)
            take_word(&words);
        struct kn_words arguments = {0};
        for (const char *word; words.count && strcmp(word = take_word(&words), ":") != 0;)
            kn_words_add(&arguments, word);
        if (!arguments.count)
            continue;
        for (size_t i = first; i < list->count; i++)
            list->items[i].use.is_for_one_program = !is_first;
        KN_APPEND(list->items, list->count) =
            (struct kn_flag_item){.use.name = place, .words = arguments};
    }
}

static struct kn_words split_line(const char *line, const char *place)
{
    struct kn_words words = {0};
    char *end = kn_pool_alloc(strlen(line) + 1, 1);
    while (*(line += strspn(line, KN_BLANKS)) && *line != '#') {
        kn_words_add(&words, end);
        char quote = '\0';
        for (; *line && (quote || !isspace((unsigned char)*line)); line++) {
            if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = (char)(quote ? '\0' : *line);
            else
                *end++ = *line;
        }
        if (quote)
            kn_die("%sa quotation mark has no partner", place);
        end++;
    }
    return words;
}

void kn_flag_list_read_text(struct kn_flag_list *list, const char *text, const char *place)
{
    kn_flag_list_read(list, split_line(text, place), place);
}

/* Returns whether the line goes on in the next. */
static bool append_line(struct kn_bytes *text, const char *line)
{
    size_t length = strlen(line);
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    bool goes_on = length && line[length - 1] == '\\' && line[strspn(line, KN_BLANKS)] != '#';
    kn_bytes_append(text, line, length - goes_on);
    return goes_on;
}

void kn_flag_list_read_file(struct kn_flag_list *list, const char *path, const char *kind)
{
    struct kn_text_file file;
    kn_text_file_open(&file, path, kind);
    for (const char *line; (line = kn_text_file_line(&file));) {
        const char *place = kn_pool_format("%s: ", file.place);
        struct kn_bytes text = {0};
        while (append_line(&text, line) && (line = kn_text_file_line(&file)))
            continue;
        kn_bytes_append(&text, "", 1);
        kn_flag_list_read_text(list, text.data, place);
        kn_bytes_free(&text);
    }
}
