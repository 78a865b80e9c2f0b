/* One MPI_COMM_WORLD, as the launcher describes it to the agents. Spawning adds worlds to a job. */
#pragma once

#include "control/bytes.h"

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

enum kn_binding_kind {
    KN_BIND_SHARE, /* an equal share of the allowed CPUs */
    KN_BIND_NONE,
    KN_BIND_OBJECTS,   /* `width` objects of `level` */
    KN_BIND_CPU_LISTS, /* lists[local rank], by the system's CPU numbers */
    KN_BIND_SLOTS,     /* lists[rank], as in a rank file */
};

enum kn_gpu_binding_kind {
    KN_GPUS_ALL,     /* each rank sees what the agent does */
    KN_GPUS_DEVICES, /* `gpus` devices, as their library counts them */
    KN_GPUS_TILES,   /* the same, with Intel's cards always divided */
};

struct kn_binding {
    enum kn_binding_kind kind;
    enum kn_level level;
    uint32_t width;
    uint32_t stride; /* objects from one rank's first to the next one's, if more than `width` */
    enum kn_level spread; /* ranks take turns among the objects of this level, */
    uint32_t run;         /* this many ranks at a time */
    struct kn_words lists;
    const char *cpu_set; /* the cores that the job may use; empty for all */
    bool threads_as_cores;
    enum kn_gpu_binding_kind gpu_kind;
    uint32_t gpus;
    bool report;
};

/* What a rank has for its standard output. */
enum kn_output_kind {
    KN_OUTPUT_LINES, /* a pipe, and variables that ask for each line to be flushed */
    KN_OUTPUT_TERMINAL,
    KN_OUTPUT_BUFFERED, /* a pipe alone */
};

struct kn_program {
    uint32_t rank_count;
    struct kn_words arguments;
    struct kn_words environment; /* NAME=value, laid over the agent's own in this order */
    const char *directory;       /* empty for the world's */
    const char *search_path;     /* tried before PATH */
};

struct kn_world {
    const char *name;
    uint32_t size, universe_size;
    uint32_t *agent_of_rank;
    struct kn_program *programs;
    size_t program_count;
    const char *directory;
    struct kn_words preset; /* keys and values, in turn, that ranks can get from the start */
    struct kn_binding binding;
    const char *readers; /* the ranks that get standard input, such as 0,2-4 */
    bool input_is_inherited;
    bool merge_errors;
    enum kn_output_kind output_kind;
    uint32_t terminal_size; /* rows << 16 | columns */
    bool hides_universe;    /* MPI_UNIVERSE_SIZE is not set */
    bool is_adopted;        /* see KN_ADOPT_FLAG */
};

struct kn_readers {
    bool *has_rank;
    uint32_t count, lowest;
};

struct kn_readers kn_world_readers(const struct kn_world *world);

void kn_world_pack(const struct kn_world *world, struct kn_bytes *bytes);
void kn_world_unpack(struct kn_world *world, struct kn_view packed);
