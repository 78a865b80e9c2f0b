/* What flags and variables say about hosts, placement and binding, before they are reconciled. */
#pragma once

#include "control/binding.h"

/* So many for each object of a level. The count is 0 if none is given. */
struct kn_per_object {
    uint32_t count;
    enum kn_level level;
};

/* One -map-by. */
struct kn_map_options {
    enum {
        KN_MAP_UNSET,
        KN_MAP_BY_SLOT,
        KN_MAP_BY_NODE,
        KN_MAP_IN_SEQUENCE,
        KN_MAP_BY_FILE
    } across_hosts;
    enum kn_level level;
    uint32_t stride, cores_per_rank;
    const char *cores, *file;
    bool is_ordered, spans_hosts, gives_counts;
    bool yields_to_width; /* it was not written with a later -bind-to core:N in mind */
};

/* One -rank-by. */
struct kn_rank_options {
    bool is_given, spans_hosts;
    struct kn_ranking ranking; /* its level is that of the mapping if unset */
};

/* One -bind-to. */
struct kn_bind_options {
    enum kn_binding_kind kind;
    enum kn_level level;
    uint32_t width;
    struct kn_words lists;
    enum kn_cpu_order order;
    enum { KN_OVERLOAD_UNSET, KN_OVERLOAD_ALLOWED, KN_OVERLOAD_REFUSED } overload;
    bool is_optional, is_default;
    bool implies_mapping; /* by the same object, as Open MPI 5 has it */
};

struct kn_placement_options {
    const char *default_host_file, *default_hosts;
    const char *intel_host_file, *intel_hosts, *intel_per_host;
    bool per_host_in_allocation;
    struct kn_per_object default_slots;
    uint32_t most_hosts;
    int host_order; /* 1 or -1 sorts them by rising or falling slots */
    bool avoids_this_host;

    const char *rank_file, *rank_map;
    bool has_physical_slots;
    struct kn_per_object ranks;
    struct kn_map_options map;
    struct kn_rank_options rank;
    struct kn_bind_options bind;
    const char *cores;
    uint32_t cores_per_rank;
    bool cores_per_rank_is_default; /* by either flag */
    bool threads_as_cores;

    /* Intel MPI's and MVAPICH's variables count for more than a default, but not than a flag. */
    struct kn_words pinning; /* NAME=value, the strongest last */
    bool overrides_pinning, overrides_per_host;
};
