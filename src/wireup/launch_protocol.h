/* A launch protocol: one way to learn the rank and size, with a key-value store (KVS) through which
 * ranks exchange their addresses. choice.c has the table of protocols. */
#pragma once

#include "wireup/number.h"
#include "wireup/wireup.h"

enum { KN_JOB_NAME_BYTES = 257, KN_KVS_KEY_BYTES = 48 };

struct kn_launch_protocol {
    const char *name;
    /* The variables that tell one rank of such a launcher from any other, ending in NULL. */
    const char *const *identity;

    bool (*probe)(struct kn_reason *why);
    /* Sets the rank, size, appnum and universe size of kn_job, describes the placement if it
     * can, and gives a name that no other job on this machine has. */
    int (*start)(char job_name[KN_JOB_NAME_BYTES]);

    /* What was put can be got by every rank between the next fence and the one after. The three
     * are not called in a job of one rank. */
    int (*put)(const char *name, const void *value, size_t bytes);
    /* `next`, unless NULL, is what this rank will get first; one exchange may serve for both. */
    int (*fence)(const char *next);
    int (*get)(int owner, const char *name, void *value, size_t *bytes);

    /* The rest are optional. */
    /* Whether this machine has what it needs; `what` names that, or says what is amiss. */
    bool (*inspect)(struct kn_reason *what);
    bool (*has_died)(void);
    int (*finish)(void);
    /* Asks for the end of the whole job. It alone is called without the mutex. */
    void (*abort)(int status);
};

/* How long from now to wait for other ranks to call MPI_Init. One that died before it did cannot
 * be told from one that is slow, and only some launchers then end the job. */
int64_t kn_start_deadline(void);
/* Describes the fault of passing it. */
int kn_fail_to_start_in_time(void);

/* kn_wireup_check(), for a caller that holds the mutex. */
void kn_wireup_check_locked(void);

/* For a fault that most likely all ranks have: lets rank 0 say so and end the job. */
void kn_let_rank_0_report(int own_rank);

extern const struct kn_launch_protocol kn_launch_protocol_pmi, kn_launch_protocol_pmi2,
    kn_launch_protocol_pmix, kn_launch_protocol_slurm, kn_launch_protocol_alone;
