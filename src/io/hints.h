/* The hints that Koine heeds. Rank 0's hold for all. */
#pragma once

#include "io/disk.h"
#include "object/info.h"

struct kn_file;

enum kn_choice { KN_AUTOMATIC, KN_ENABLE, KN_DISABLE };

/* Pairs are indexed by whether an access writes. */
struct kn_hints {
    long long cb_buffer_size, aggregators, sieve_bytes[2];
    /* What chunks are aligned to. */
    long long alignment;
    /* The file's own, whatever was asked for; and whether it holds for the whole file. */
    struct kn_striping striping;
    long long is_striped_uniformly;
    /* Each is an enum kn_choice. */
    long long collective[2], sieves[2];
    long long buffering, syncs_on_close;
    /* Nothing else writes the file while it is open. */
    long long unique;
};

struct kn_new_file kn_hints_for_new_file(const struct kn_info *info);

/* Sets the defaults for the file's storage, and goes on as kn_hints_update(). `unit` is
 * what kn_hints_for_new_file() has read on rank 0. */
int kn_hints_start(struct kn_file *file, const struct kn_info *info, long long unit);

/* Collective, and returns nowhere before rank 0 has called it. `info` may be NULL. */
int kn_hints_update(struct kn_file *file, const struct kn_info *info);
