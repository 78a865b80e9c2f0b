/* The flags whose values have a grammar of their own. */
#pragma once

#include "plan/flags.h"

void kn_flag_map_by(const struct kn_flag_use *use);
void kn_flag_rank_by(const struct kn_flag_use *use);
void kn_flag_bind_to(const struct kn_flag_use *use);
void kn_flag_by_package(const struct kn_flag_use *use);
void kn_flag_per_package(const struct kn_flag_use *use);
void kn_flag_per_object(const struct kn_flag_use *use);
void kn_flag_cores_per_rank(const struct kn_flag_use *use);
void kn_flag_cpu_set(const struct kn_flag_use *use);
