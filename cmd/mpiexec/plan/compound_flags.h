/* The flags of placement whose values have a grammar of their own. */
#pragma once

#include "plan/flags.h"

void kn_flag_map_by(const struct kn_flag_use *use);
void kn_flag_rank_by(const struct kn_flag_use *use);
void kn_flag_bind_to(const struct kn_flag_use *use);
void kn_flag_bind_memory(const struct kn_flag_use *use);

/* Returns `list` if it is one such as 0-3,8. */
const char *kn_flag_cores(const struct kn_flag_use *use, const char *list);

/* A number, or a word such as "cores" for as many as a host has. */
struct kn_per_object kn_flag_slots(const struct kn_flag_use *use);

/* Sets the count of PE= or of -cpus-per-proc. */
void kn_flag_cores_per_rank(const struct kn_flag_use *use, uint32_t *field, uint32_t count);
