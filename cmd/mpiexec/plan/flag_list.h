/* Reading words into a list of flags and programs, none of which takes effect yet. */
#pragma once

#include "plan/flags.h"

struct kn_flag_item {
    const struct kn_flag *flag; /* NULL for a program */
    struct kn_flag_use use;
    struct kn_words words; /* as they were written */
};

struct kn_flag_list {
    enum kn_flag_source source;
    struct kn_flag_item *items;
    size_t count;
};

/* `place` begins each message. It is empty for the command line. */
void kn_flag_list_read(struct kn_flag_list *list, struct kn_words words, const char *place);

/* The same for text, in which quotes group words and # starts a comment. Nothing is expanded. */
void kn_flag_list_read_text(struct kn_flag_list *list, const char *text, const char *place);

/* The same for each line of a file. A backslash at a line's end joins the next to it. */
void kn_flag_list_read_file(struct kn_flag_list *list, const char *path, const char *kind);

/* These add nothing for a name that has no effect here. */
void kn_flag_list_add_parameter(struct kn_flag_list *list, const char *name, const char *value,
                                const char *place);
void kn_flag_list_add_variable(struct kn_flag_list *list, const char *assignment);
