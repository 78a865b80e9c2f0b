/* The table that rank 0 prints. */
#pragma once

#include "tool/profile/record.h"

/* There is at least one profile. */
void kn_summary_print(struct kn_rank_profile *const *profiles, int count);
