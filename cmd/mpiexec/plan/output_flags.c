#include "plan/output_flags.h"

#include <string.h>

#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"

bool kn_flag_names_readers(const char *word)
{
    struct kn_words ranges = kn_words_split(word, ",");
    uint32_t first, last;
    for (size_t i = 0; i < ranges.count; i++)
        if (!kn_range_parse(ranges.items[i], "-", &first, &last))
            return kn_flag_word_is(word, "all none");
    return ranges.count;
}

static void set_readers(const struct kn_flag_use *use)
{
    if (!kn_flag_names_readers(use->value))
        kn_die("%s needs all, none or ranks such as 0,2-4, not \"%s\"", use->name, use->value);
    use->options->readers = kn_flag_word_is(use->value, "all") ? kn_pool_format("0-%d", INT32_MAX)
                            : kn_flag_word_is(use->value, "none") ? ""
                                                                  : use->value;
}

static void prefix_ranks(const struct kn_flag_use *use)
{
    use->options->output.prefix = "[%r] ";
}

static void use_buffers(const struct kn_flag_use *use)
{
    use->options->output.kind = KN_OUTPUT_BUFFERED;
}

static void use_terminals(const struct kn_flag_use *use)
{
    use->options->output.kind = KN_OUTPUT_TERMINAL;
}

/* Output comes in lines, so unbuffered (0) is no different from line-buffered (1). */
static void set_buffering(const struct kn_flag_use *use)
{
    if (!kn_word_matches(use->value, "-1 [012]"))
        kn_die("%s needs -1, 0, 1 or 2, not \"%s\"", use->name, use->value);
    use->options->output.kind = *use->value == '2' ? KN_OUTPUT_BUFFERED : KN_OUTPUT_LINES;
}

static void copy_output(struct kn_output_options *output, const char *path, const char *pattern)
{
    output->copy_path = path;
    output->copy_pattern = pattern;
}

#define IN_FOLDER "/%j/rank.%r/%s"

static void set_folder(const struct kn_flag_use *use)
{
    struct kn_output_options *output = &use->options->output;
    copy_output(output, use->value, IN_FOLDER);
    /* Any other colon is part of the name. */
    const char *colon = strrchr(use->value, ':');
    if (!colon || !kn_flag_word_is(colon + 1, "nocopy nojobid nocopy,nojobid nojobid,nocopy"))
        return;
    output->copies_only = kn_flag_word_is(colon, "*nocopy*");
    copy_output(output, kn_pool_format("%.*s", (int)(colon - use->value), use->value),
                kn_flag_word_is(colon, "*nojobid*") ? "/rank.%r/%s" : IN_FOLDER);
}

static void set_output(const struct kn_flag_use *use)
{
    struct kn_output_options *output = &use->options->output;
    struct kn_words directives = kn_words_split(use->value, ",:");
    for (size_t i = 0; i < directives.count; i++) {
        const char *directive = directives.items[i];
        if (kn_flag_word_is(directive, "tag tag-d* tag-f*"))
            output->tags = true;
        else if (kn_flag_word_is(directive, "time timestamp"))
            output->timestamps = true;
        else if (kn_flag_word_is(directive, "merge merge-*"))
            output->merge = true;
        else if (kn_flag_word_is(directive, "dir=?* directory=?*"))
            copy_output(output, strchr(directive, '=') + 1, IN_FOLDER);
        else if (kn_flag_word_is(directive, "file=?* filename=?*"))
            copy_output(output, strchr(directive, '=') + 1, ".%r");
        else if (kn_flag_word_is(directive, "nocopy"))
            output->copies_only = true;
        else if (kn_flag_word_is(directive, "xml"))
            kn_flag_refuse(&(struct kn_flag_use){.name = kn_pool_format("%s xml", use->name)});
        else if (!kn_flag_word_is(directive, "copy raw"))
            kn_flag_refuse_word(use, directive);
    }
}

const struct kn_flag kn_output_flags[] = {
    KN_HEADING("Input and output"),
    {"stdin s", "RANKS", set_readers, 0,
     "give standard input to these ranks, such as 0,2-4, or to: all, none"},
    {"l prepend-rank", NULL, prefix_ranks, 0, "start each line with [RANK]"},
    {"prepend-pattern", "PATTERN", kn_flag_set_text, KN_AT(output.prefix),
     "start each line with this; %r is the rank, %h the host"},
    {"tag-output", NULL, kn_flag_turn_on, KN_AT(output.tags),
     "start each line with [1,RANK]<stdout>:"},
    {"timestamp-output prepend-timestamp", NULL, kn_flag_turn_on, KN_AT(output.timestamps),
     "start each line with the time"},
    {"terminal-output", NULL, use_terminals, 0,
     "give each rank a terminal for standard output, wherever that goes"},
    {"buffered-output", NULL, use_buffers, 0,
     "give each rank a pipe for standard output, and let it buffer its lines"},
    {"stream-buffering", "N", set_buffering, 0, "2 is the same as -buffered-output"},
    {"merge-stderr-to-stdout", NULL, kn_flag_turn_on, KN_AT(output.merge),
     "send standard error to standard output"},
    {"outfile-pattern outfile", "PATTERN", kn_flag_set_text, KN_AT(output.file_patterns[0]),
     "write standard output to files"},
    {"errfile-pattern errfile", "PATTERN", kn_flag_set_text, KN_AT(output.file_patterns[1]),
     "write standard error to files"},
    {"output-filename output-directory", "FOLDER", set_folder, 0,
     "copy output to FOLDER/1/rank.RANK/stdout and stderr"},
    {"output", "LIST", set_output, 0,
     "any of: tag, timestamp, merge, dir=FOLDER, file=NAME, nocopy"},
    {0},
};

const struct kn_flag kn_output_parameters[] = {
    {"orte_tag_output", "", kn_flag_set_switch, KN_AT(output.tags), NULL},
    {"orte_timestamp_output", "", kn_flag_set_switch, KN_AT(output.timestamps), NULL},
    {"iof_base_redirect_app_stderr_to_stdout", "", kn_flag_set_switch, KN_AT(output.merge), NULL},
    {"ess_base_stream_buffering ompi_stream_buffering", "", set_buffering, 0, NULL},
    {"orte_output_filename", "", set_folder, 0, NULL},
    {"orte_xml_output", "", kn_flag_refuse_if_true, 0, NULL},
    {"orte_xml_file orte_xterm", "", kn_flag_refuse, 0, NULL},
    {0},
};
