/* Any text as one word of a PMI message between the library and mpiexec: a blank, a control
 * character or a percent sign travels as %20 and the like. */
#pragma once

#include <stdio.h>

void kn_escape(FILE *to, const char *text);
/* Allocates nothing. `word` has room for three times the text; returns its end. */
char *kn_escape_to(char *word, const char *text);

/* Writes at most `room` bytes, the terminator included. `text` may be `word`. */
void kn_unescape(const char *word, char *text, size_t room);
