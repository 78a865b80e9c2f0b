/* The flags about output whose values have a grammar of their own. */
#pragma once

#include "plan/flags.h"

void kn_flag_output_folder(const struct kn_flag_use *use);
void kn_flag_output(const struct kn_flag_use *use);
