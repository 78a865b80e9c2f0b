/* An agent starts the ranks of one host, serves them, and outlives them however the job ends. */
#pragma once

#include "common/pool.h"
#include "common/table.h"
#include "control/stream.h"
#include "control/tree.h"
#include "control/world.h"

struct kn_rank;

/* The part of a world that is on this host. */
struct kn_local_world {
    struct kn_local_world *older;
    struct kn_pool pool; /* holds all that this refers to, but for its kn_bytes */
    size_t users;        /* running ranks and open outputs */
    uint32_t id;
    struct kn_world world;
    struct kn_rank *ranks;
    uint32_t rank_count;

    struct kn_table store;
    struct kn_bytes fresh_puts; /* since the last barrier; each key and value ends in a null */
    uint32_t in_barrier, most_inits;
};

struct kn_rank_output {
    struct kn_reader reader;
    struct kn_rank *rank;
    int fd;          /* as the rank knows it */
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
    enum kn_stage stage;
    bool is_inactive; /* see src/wireup/pmi/supervisor.h */
    bool is_blocked;  /* it only waits in MPI */
    uint32_t inits;   /* a script may run several MPI programs in turn */

    /* The socket that it was started with, and that of a descendant which has lost that one. */
    struct kn_pmi_connection inherited, attached;
    struct kn_pmi_connection *current; /* of the latest request */
    bool awaits_init;                  /* of the process that has attached */
    bool awaits_launcher; /* later requests stay unread until the launcher has answered */
    struct kn_rank_output outputs[2];
};

struct kn_agent {
    struct kn_agent_identity identity;
    struct kn_local_world *newest_world;
    struct kn_rank *newest_rank; /* heads the list of the started ranks of those worlds */
    size_t running_ranks;
    bool has_lost_launcher;
};

extern struct kn_agent kn_agent;

_Noreturn void kn_agent_run(int orders_fd, int reports_fd);

void kn_agent_report(struct kn_control_message report);
void kn_agent_report_on(const struct kn_rank *rank, enum kn_control_message_type type,
                        uint32_t value, struct kn_view body);
void kn_agent_report_end(const struct kn_rank *rank, int wait_status);
void kn_agent_set_blocked(struct kn_rank *rank, bool is_blocked);
void kn_agent_note(const char *line);

/* The job is over. If the launcher does not say so too, it is cut off, and the ranks are killed. */
void kn_agent_expect_end(void);
