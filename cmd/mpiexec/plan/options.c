#include "plan/options.h"

#include <ctype.h>
#include <string.h>

#include "common/die.h"
#include "common/pool.h"
#include "control/message.h"
#include "plan/flags.h"
#include "plan/text_file.h"

enum { DEFAULT_FAN_OUT = 32 };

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

static void read_flag(struct kn_options *options, struct kn_words *words, const char *place)
{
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

    struct kn_flag_use use = {.options = options,
                              .name = kn_pool_format("%s%s", place, written),
                              .own_name = name,
                              .value = value,
                              .rest = words};
    if (value && !flag->value_name)
        kn_die("%s takes no value", use.name);
    if (!value && flag->value_name) {
        if (!words->count)
            kn_die("%s needs a value: %s", use.name, flag->value_name);
        use.value = take_word(words);
    }
    kn_flag_apply(flag, use);
}

static void read_programs(struct kn_options *options, struct kn_words words, const char *place)
{
    while (words.count) {
        while (words.count && **words.items == '-' && strcmp(*words.items, "--") != 0)
            read_flag(options, &words, place);
        if (words.count && strcmp(*words.items, "--") == 0)
            take_word(&words);
        struct kn_program_options *program = &options->next;
        for (const char *word; words.count && strcmp(word = take_word(&words), ":") != 0;)
            kn_words_add(&program->arguments, word);
        /* Flags that come without a program are kept for the next one. */
        if (program->arguments.count) {
            KN_APPEND(options->programs, options->program_count) = *program;
            *program = (struct kn_program_options){0};
        }
    }
}

/* Quotes group words, and # starts a comment. Nothing is expanded. */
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

static void read_program_file(struct kn_options *options)
{
    const char *path = options->program_file;
    struct kn_text_file file;
    kn_text_file_open(&file, path, "program file");
    for (const char *line; (line = kn_text_file_line(&file));) {
        const char *place = kn_pool_format("%s: ", file.place);
        read_programs(options, split_line(line, place), place);
        if (options->program_file != path)
            kn_die("%sa program file cannot name another", place);
    }
    if (!options->program_count)
        kn_die("the program file %s names no program", path);
}

void kn_options_parse(struct kn_options *options, struct kn_words arguments)
{
    *options = (struct kn_options){.fan_out = DEFAULT_FAN_OUT};
    kn_flags_apply_environment(options);
    options->adopts_parent = arguments.count == 1 && !strcmp(*arguments.items, KN_ADOPT_FLAG);
    if (options->adopts_parent) {
        KN_APPEND(options->programs, options->program_count).rank_count = 1;
        options->input_rank = KN_EVERY;
        options->allows_srun = true;
        return;
    }
    read_programs(options, arguments, "");
    if (options->wants_help || options->wants_version)
        return;
    if (options->program_file)
        read_program_file(options);
    if (!options->program_count || options->next.rank_count)
        kn_die("no program to run; write `mpiexec -n 4 ./program`, or see mpiexec --help");
}
