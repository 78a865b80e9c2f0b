/* How the job ends. The first failure sets the exit status and the one line that names it. */
#pragma once

#include "control/bytes.h"
#include "control/loop.h"

struct kn_launcher;

/* In the order in which a job can go through them. */
enum kn_job_phase {
    KN_JOB_RUNNING,
    KN_JOB_CHECKPOINTING, /* a rank has exited after a warning signal */
    KN_JOB_FINISHING,     /* all ranks have ended, but maybe not their background work */
    KN_JOB_INTERRUPTED_BY_BATCH_SYSTEM, /* which decides when time is up */
    KN_JOB_INTERRUPTED,
    KN_JOB_STOPPING,
};

struct kn_ending {
    enum kn_job_phase phase;
    struct {
        bool has_failed, by_abort;
        int status;
        const char *why, *printed;
    } outcome;
    /* See kn_ending_expect(). It holds while its timer runs. */
    struct {
        uint32_t rank;
        bool is_reporting;
        int status;
        const char *why, *printed;
        struct kn_timer timer;
    } expected;
    struct kn_bytes rank_messages; /* the library's, as they went to standard error */

    uint32_t interrupts; /* a bit for each signal */
    bool had_warning, had_own_interrupt;
    bool drops_output; /* it no longer waits for a reader of its output */
    bool watches_blocked_ranks, is_out_of_time;
    unsigned time_limit;
    struct kn_timer blocked_timer, notice_timer, limit_timer;

    /* Waiting for the agents to end. */
    bool heard_from_agents, gave_up;
    unsigned seconds_until_giving_up;
    struct kn_timer agents_timer;
};

/* Records a failure without ending the job. `why` may be NULL if there is nothing to say. */
void kn_ending_record(struct kn_launcher *launcher, int status, const char *why);

/* Records an abort. A rank that turns out to have died by itself replaces it, since peers that
 * lose a connection abort, and their reports can arrive first. `why` is left unsaid if
 * `printed`, the rank's own message, turns out to have reached mpiexec's standard error. */
void kn_ending_record_abort(struct kn_launcher *launcher, int status, const char *why,
                            const char *printed);
void kn_ending_record_death(struct kn_launcher *launcher, int status, const char *why);

/* Whether a rank that printed this has called MPI_Abort, rather than met a fatal error. */
bool kn_is_message_of_mpi_abort(const char *printed);

/* A rank of the first world has failed, and ends once it has printed its stack. If anything else
 * fails meanwhile, this is recorded in its place, as the first. */
void kn_ending_expect(struct kn_launcher *launcher, uint32_t rank, int status, const char *why,
                      const char *printed);
/* A rank of the first world has exited, or else has aborted. */
void kn_ending_stop_expecting(struct kn_launcher *launcher, uint32_t rank, bool has_exited);

/* Records that an agent is gone. Slurm answers that with SIGTERM for the rest of its step, which is
 * reported first, so the loss is then named as well. */
void kn_ending_record_loss(struct kn_launcher *launcher, const char *why);

/* Tells the agents that all ranks have ended. If one has failed, their background work is killed.
 */
void kn_ending_finish(struct kn_launcher *launcher);

/* Ends the ranks with SIGTERM, and with SIGKILL if that does not do it. */
void kn_ending_stop(struct kn_launcher *launcher);

/* kn_ending_record(), and then kn_ending_stop(). */
void kn_ending_fail(struct kn_launcher *launcher, int status, const char *why);

/* Stops the job after a rank has exited too early; but after a warning signal it has most likely
 * written its checkpoint, and the others are left to finish theirs. */
void kn_ending_stop_after_exit(struct kn_launcher *launcher, bool has_other_ranks);
bool kn_ending_awaits_checkpoints(const struct kn_launcher *launcher);

/* A deadlock cannot be proved once a rank has gone. From then on, the job is ended if all the
 * others wait in MPI for long. */
void kn_ending_watch_blocked_ranks(struct kn_launcher *launcher);
void kn_ending_note_all_blocked(struct kn_launcher *launcher, bool are_blocked);

/* Acts on a signal that `whom` got: mpiexec itself if NULL. One that asks the job to end is passed
 * on, with time to act on it. Any other is noted as a warning. */
void kn_ending_take_signal(struct kn_launcher *launcher, int signal_number, const char *whom);

/* Looks at what a rank's standard error has put on mpiexec's own. */
void kn_ending_note_errors(struct kn_launcher *launcher, struct kn_view bytes);

void kn_ending_set_time_limit(struct kn_launcher *launcher, unsigned seconds);

/* Puts off giving up on the agents, since one is still reporting. */
void kn_ending_note_progress(struct kn_launcher *launcher);

/* An agent waits for background work. Its step may be suspended while mpiexec is not. */
void kn_ending_allow_silence(struct kn_launcher *launcher, uint32_t seconds);

bool kn_ending_has_begun(const struct kn_launcher *launcher);

/* Runs the event loop until the job is over, says why it failed, and returns the exit status. */
int kn_ending_wait(struct kn_launcher *launcher);
