/* The flags that say what runs, and those that belong to no subject. */
#pragma once

#include "plan/flags.h"

extern const struct kn_flag kn_program_flags[], kn_program_parameters[], kn_program_variables[];
extern const struct kn_flag kn_other_flags[];

/* Puts the value before each program. */
void kn_flag_wrapper(const struct kn_flag_use *use);
