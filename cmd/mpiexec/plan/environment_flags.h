/* The flags that give the ranks variables. */
#pragma once

#include "base/settings.h"
#include "plan/flags.h"

extern const struct kn_flag kn_environment_flags[], kn_environment_parameters[],
    kn_environment_variables[];

void kn_flag_give_setting(const struct kn_flag_use *use, enum kn_setting setting,
                          const char *value);

/* Adds what mca_base_env_list names, before the assignment with that index. */
void kn_environment_insert_list(struct kn_options *options, size_t index);
