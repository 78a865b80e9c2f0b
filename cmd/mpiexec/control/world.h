/* One MPI_COMM_WORLD, as the launcher describes it to the agents. Spawning adds worlds to a job. */
#pragma once

#include "control/binding.h"
#include "control/bytes.h"

/* What a rank has for its standard output. */
enum kn_output_kind {
    KN_OUTPUT_LINES, /* a pipe, and variables that ask for each line to be flushed */
    KN_OUTPUT_TERMINAL,
    KN_OUTPUT_BUFFERED, /* a pipe alone */
};

/* Where the ranks wait for a debugger. */
enum kn_stop { KN_STOP_NOWHERE, KN_STOP_ON_EXEC, KN_STOP_IN_INIT };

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
    struct kn_binding *host_bindings; /* for the hosts whose CPUs are given out otherwise */
    size_t host_binding_count;
    const char *readers; /* the ranks that get standard input, such as 0,2-4 */
    bool input_is_inherited;
    bool merge_errors;
    enum kn_output_kind output_kind;
    enum kn_stop stop;
    uint32_t terminal_size; /* rows << 16 | columns */
    bool hides_universe;    /* MPI_UNIVERSE_SIZE is not set */
    bool is_adopted;        /* see KN_ADOPT_FLAG */
};

struct kn_readers {
    bool *has_rank;
    uint32_t count, lowest;
};

struct kn_readers kn_world_readers(const struct kn_world *world);

/* The PMI barriers in MPI_Init. Fault tolerance covers a rank once it has entered them all. */
uint32_t kn_world_start_barriers(const struct kn_world *world);

void kn_world_pack(const struct kn_world *world, struct kn_bytes *bytes);
void kn_world_unpack(struct kn_world *world, struct kn_view packed);
