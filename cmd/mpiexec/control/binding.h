/*
 * Where the ranks of a host run on it, in terms that do not depend on its topology. Every
 * launcher's flags and variables come down to these four steps, which each agent takes:
 *
 *   select  the CPUs that the job may use, and their order
 *   map     each of the host's processes to an object, its locale
 *   rank    give those processes the host's ranks in some order
 *   bind    each to CPUs in or around its locale
 */
#pragma once

#include <stdint.h>

#include "common/words.h"

enum kn_level {
    KN_LEVEL_UNSET,
    KN_LEVEL_THREAD,
    KN_LEVEL_CORE,
    KN_LEVEL_L1,
    KN_LEVEL_L2,
    KN_LEVEL_L3,
    KN_LEVEL_NUMA,
    KN_LEVEL_PACKAGE,
    KN_LEVEL_MACHINE,
};

enum kn_cpu_order {
    KN_CPUS_BY_TOPOLOGY,
    KN_CPUS_AS_LISTED, /* in `cores` */
    KN_CPUS_BY_NUMBER,
};

struct kn_cpu_selection {
    const char *cores;     /* counted among the allowed ones; all if unset */
    const char *excluded;  /* by the system's CPU numbers */
    enum kn_level one_per; /* only the first CPU of each such object */
    enum kn_cpu_order order;
    bool threads_as_cores;
};

struct kn_mapping {
    enum kn_level level; /* processes take turns among these objects; the machine if unset */
    uint32_t stride;     /* objects in a locale, if more than one */
    uint32_t run;        /* processes at each turn; if unset, one while the locale has room */
    bool must_fit;       /* the locale is the machine if that puts the CPUs to better use */
    bool prefers_numa;   /* NUMA nodes take the place of `level` if all get as many processes */
};

enum kn_rank_order {
    KN_RANK_AS_MAPPED,
    KN_RANK_IN_TURNS, /* one process of each object of `level`, and round again */
    KN_RANK_BY_FILLING,
};

struct kn_ranking {
    enum kn_rank_order order;
    enum kn_level level;
};

enum kn_binding_kind {
    KN_BIND_SHARE, /* an equal share of the locale */
    KN_BIND_NONE,
    KN_BIND_OBJECTS,        /* `width` objects of `level` */
    KN_BIND_CPU_LISTS,      /* lists[local rank], by the system's CPU numbers */
    KN_BIND_SLOTS,          /* lists[rank], as in a rank file */
    KN_BIND_PHYSICAL_SLOTS, /* the same, with each core named by the number of one of its CPUs */
};

enum kn_gpu_binding_kind {
    KN_GPUS_ALL,     /* each rank sees what the agent does */
    KN_GPUS_DEVICES, /* `gpus` devices, as their library counts them */
    KN_GPUS_TILES,   /* the same, with Intel's cards always divided */
};

struct kn_binding {
    const char *host; /* unset where it is the whole job's */
    struct kn_cpu_selection selection;
    struct kn_mapping mapping;
    struct kn_ranking ranking;

    enum kn_binding_kind kind;
    enum kn_level level;
    uint32_t width;
    bool starts_on_core; /* no two ranks have threads of one core, if there are cores enough */
    struct kn_words lists;
    bool repeats_lists; /* for further ranks, which are otherwise unbound */
    bool refuses_overload;
    bool is_optional;     /* ranks stay unbound where the topology is not known */
    const char *variable; /* that asks for this; where that is impossible, the default holds */

    uint32_t memory_mode; /* of set_mempolicy, or 0 */
    const char *memory_nodes;
    enum kn_gpu_binding_kind gpu_kind;
    uint32_t gpus;
    bool report;
};

/* A text that is unset is NULL in the launcher, and empty in an agent. */
static inline bool kn_binding_has(const char *text)
{
    return text && *text;
}
