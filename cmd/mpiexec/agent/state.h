/* The state of an agent. Each part belongs to the file of its name. */
#pragma once

#include "agent/attach.h"
#include "agent/background.h"
#include "agent/ending.h"
#include "agent/rank_io.h"
#include "agent/roll_call.h"
#include "agent/signalling.h"
#include "common/pool.h"
#include "common/table.h"
#include "control/stream.h"
#include "control/tree.h"
#include "control/world.h"

/* The part of a world that is on this host. */
struct kn_local_world {
    struct kn_local_world *older;
    struct kn_agent *agent;
    struct kn_pool pool; /* holds all that this refers to, but for its kn_bytes */
    size_t users;        /* running ranks and open outputs */
    uint32_t id;
    struct kn_world world;
    struct kn_rank *ranks;
    uint32_t rank_count;

    struct kn_table store;
    struct kn_bytes fresh_puts; /* since the last barrier; each key and value ends in a null */
    uint32_t in_barrier, most_inits;
    uint32_t dead_ranks, excused; /* the barrier does not wait for those that died outside it */
};

struct kn_rank_output {
    struct kn_reader reader;
    struct kn_rank *rank;
    int fd; /* as the rank knows it */
    bool is_terminal;
    int64_t held_at; /* when the unfinished line in the reader began */
};

struct kn_pmi_connection {
    struct kn_rank *rank;
    struct kn_reader requests;
    struct kn_writer replies;
};

struct kn_rank {
    struct kn_rank *older;
    struct kn_local_world *local;
    uint32_t number, program;
    pid_t pid; /* 0 when it is not running */
    /* For a debugger: the process that has called MPI_Init, or else the one that was started. */
    pid_t mpi_pid;
    const char *file;
    bool is_held;
    enum kn_stage stage;
    bool is_inactive;  /* see src/wireup/pmi/supervisor.h */
    bool is_blocked;   /* it only waits in MPI */
    uint32_t inits;    /* calls of MPI_Init: a script may run several programs in turn */
    uint32_t barriers; /* that it has entered since the last of those */
    bool is_in_barrier;

    /* The socket that it was started with, and that of a descendant which has lost that one. */
    struct kn_pmi_connection inherited, attached;
    struct kn_pmi_connection *current; /* the one that the latest request came on */
    bool awaits_init;                  /* of the process that has attached */
    bool awaits_launcher; /* later requests stay unread until the launcher has answered */
    bool reads_input;
    struct kn_writer input;
    struct kn_rank_output outputs[2];
};

struct kn_agent {
    struct kn_agent_identity identity;
    struct kn_tree tree; /* of the agents that this one has started */
    struct kn_reader orders;
    struct kn_writer reports;
    struct kn_timer heartbeat;
    struct kn_silence_watch silence;
    bool has_lost_launcher;
    bool reports_blocked_ranks;

    struct kn_local_world *newest_world;
    struct kn_rank *newest_rank; /* the first in the list of those worlds' started ranks */
    size_t running_ranks;
    void (*on_abort)(struct kn_agent *); /* called when a rank asks to abort the job */

    struct kn_attach attach;
    struct kn_background background;
    struct kn_agent_ending ending;
    struct kn_rank_io rank_io;
    struct kn_agent_roll_call roll_call;
    struct kn_signalling signalling;
};
