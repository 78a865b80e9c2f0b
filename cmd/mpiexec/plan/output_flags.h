/* The flags for the ranks' input and output. */
#pragma once

#include "plan/flags.h"

extern const struct kn_flag kn_output_flags[], kn_output_parameters[];

/* Whether a word can be the value of -stdin. */
bool kn_flag_names_readers(const char *word);
