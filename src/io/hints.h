/* The hints that Koine heeds. Rank 0's hold for all. */
#pragma once

#include "object/info.h"

struct kn_file;

enum kn_choice { KN_AUTOMATIC, KN_ENABLE, KN_DISABLE };

/* Pairs are indexed by whether an access writes. */
struct kn_hints {
    long long cb_buffer_size, aggregators, striping_unit, sieve_bytes[2];
    /* Each is an enum kn_choice. */
    long long collective[2], sieves[2];
    long long buffering, syncs_on_close;
    /* Nothing else writes the file while it is open. */
    long long unique;
};

/* The mode for a new file. */
int kn_hints_permissions(const struct kn_info *info);

/* Sets the defaults for the file's storage, and goes on as kn_hints_update(). */
int kn_hints_start(struct kn_file *file, const struct kn_info *info);

/* Collective, and returns nowhere before rank 0 has called it. `info` may be NULL. */
int kn_hints_update(struct kn_file *file, const struct kn_info *info);
