/* Reading a file that a person wrote, however their editor saved it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct kn_text_file {
    const char *path;
    char *rest;
    size_t line_number;
    char place[512]; /* "path:line" of the latest line, for messages */
};

/* Dies if the file cannot be read. `kind` is what to call it, such as "host file". */
void kn_text_file_open(struct kn_text_file *file, const char *path, const char *kind);

/* The same, but returns false for a file that is not text. */
bool kn_text_file_try(struct kn_text_file *file, const char *path, const char *kind);

/* The next line without its ending, which the caller may change, or NULL after the last. */
char *kn_text_file_line(struct kn_text_file *file);
