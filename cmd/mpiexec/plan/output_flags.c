#include "plan/output_flags.h"

#include <err.h>
#include <string.h>

#include "common/pool.h"

static void copy_output(struct kn_output_options *output, const char *path, const char *pattern)
{
    output->copy_path = path;
    output->copy_pattern = pattern;
}

#define IN_FOLDER "/%j/rank.%r/%s"

void kn_flag_output_folder(const struct kn_flag_use *use)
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

void kn_flag_output(const struct kn_flag_use *use)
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
            warnx("%s xml is not supported and has no effect", use->name);
        else if (!kn_flag_word_is(directive, "copy raw"))
            kn_flag_refuse_word(use, directive);
    }
}
