/* How the job ends. The first failure sets the exit status and the one line that names it. */
#pragma once

#include <stdbool.h>

#include "control/bytes.h"

/* Records a failure without ending the job. `why` may be NULL if there is nothing to say. */
void kn_ending_record(int status, const char *why);

/* Records an abort. A rank that turns out to have died by itself replaces it, since peers that
 * lose a connection abort, and their reports can arrive first. `why` is left unsaid if
 * `printed`, the rank's own message, turns out to have reached mpiexec's standard error. */
void kn_ending_record_abort(int status, const char *why, const char *printed);
void kn_ending_record_death(int status, const char *why);

/* Records that an agent is gone. Slurm answers that with SIGTERM for the rest of its step, which is
 * reported first, so the loss is then named as well. */
void kn_ending_record_loss(const char *why);

/* Tells the agents that all ranks have ended. If one has failed, their background work is killed.
 */
void kn_ending_finish(void);

/* Ends the ranks with SIGTERM, and with SIGKILL if that does not do it. */
void kn_ending_stop(void);

/* The same after a rank has exited too early; but after a warning signal it has most likely
 * written its checkpoint, and the others are left to finish theirs. */
void kn_ending_stop_after_exit(bool has_other_ranks);
bool kn_ending_awaits_checkpoints(void);

/* A deadlock cannot be proved once a rank has gone. From then on, the job is ended if all the
 * others wait in MPI for long. */
void kn_ending_watch_blocked_ranks(void);
void kn_ending_note_all_blocked(bool are_blocked);

/* Acts on a signal that `whom` got: mpiexec itself if NULL. One that asks the job to end is passed
 * on, with time to act on it. Any other is noted as a warning. */
void kn_ending_take_signal(int signal_number, const char *whom);

/* Looks at what a rank's standard error has put on mpiexec's own. */
void kn_ending_note_errors(struct kn_view bytes);

void kn_ending_set_time_limit(unsigned seconds);

/* Puts off giving up on the agents, since one is still reporting. */
void kn_ending_note_progress(void);

/* An agent waits for background work. Its step may be suspended while mpiexec is not. */
void kn_ending_allow_silence(uint32_t seconds);

bool kn_ending_has_begun(void);

/* Runs the event loop until the job is over, says why it failed, and returns the exit status. */
int kn_ending_wait(void);
