/*
 * What the launcher (the mpiexec process that the user started) and its agents (one on each host)
 * tell each other, over the standard input and output of whatever started the agent. No port is
 * opened.
 *
 * Orders travel down as binary frames. Reports travel up as frames cut into short text lines that
 * carry the agent's number: srun merges the output of its tasks line by line, and a login script
 * may print lines of its own.
 */
#pragma once

#include "control/bytes.h"

#define KN_EVERY UINT32_MAX

enum kn_control_message_type {
    /* Orders. */
    KN_ORDER_SETUP,       /* who the agent is, and which agents it starts: see tree.c */
    KN_ORDER_START,       /* a packed world */
    KN_ORDER_RELEASE,     /* the barrier is complete; the keys and values put before it */
    KN_ORDER_REPLY,       /* the answer to KN_REPORT_REQUEST */
    KN_ORDER_INPUT,       /* standard input for `rank`; empty at its end */
    KN_ORDER_RESIZE,      /* value: as in struct kn_world */
    KN_ORDER_SIGNAL,      /* value: a signal for the ranks of one world or of every world */
    KN_ORDER_STEP_SIGNAL, /* value: a signal for all ranks that came through launcher/signal_step.h
                           */
    KN_ORDER_QUERY,       /* value: a query, as in base/query_mailbox.h */
    KN_ORDER_WATCH,       /* send KN_REPORT_BLOCKED from now on */
    KN_ORDER_RESUME,      /* ranks that are held for a debugger may go on */
    KN_ORDER_FORGET,      /* a spawned world is closed on every host */
    KN_ORDER_ROLL_CALL,   /* value: its number, for KN_REPORT_PRESENT */
    KN_ORDER_LEAVE,       /* the agent was taken for lost, and must kill its ranks */
    KN_ORDER_END,         /* value: a signal or 0; a kn_end, and seconds of grace or KN_EVERY */
    /* Reports. */
    KN_REPORT_STARTED,   /* value: 0, or an exit status; why `rank` could not start */
    KN_REPORT_PROCESSES, /* value: ranks newly held in MPI_Init; for some ranks the number, process
                            and program, which is empty if it is the last one's */
    KN_REPORT_INITIALIZED, /* value: how often a rank has called MPI_Init, if no other has so often
                            */
    KN_REPORT_ARRIVED,     /* value: ranks in the barrier, 0 until all are; what they put */
    KN_REPORT_REQUEST,     /* value: the rank's calls of MPI_Init; a PMI request for the launcher */
    KN_REPORT_OUTPUT,      /* value: the descriptor that the rank wrote to; the bytes */
    KN_REPORT_WANTS_INPUT, /* value: whether the rank, done with its last KN_ORDER_INPUT, can take
                              more */
    KN_REPORT_ABORT,       /* value: the code given to MPI_Abort; what the rank printed, if known */
    KN_REPORT_FAILING,     /* a request of base/crash_report.h, and so is the next */
    KN_REPORT_STACK,
    KN_REPORT_EXITED, /* value: the wait status; the rank's kn_stage, its calls of MPI_Init, and
                         whether it is a death that fault tolerance covers */
    KN_REPORT_LEFT, /* an inactive process has ended unannounced; value: as in KN_REPORT_REQUEST */
    KN_REPORT_CLOSED,  /* a spawned world's ranks and their output have ended here */
    KN_REPORT_ANSWER,  /* value: the query; what the ranks wait for */
    KN_REPORT_NOTE,    /* a line for the user */
    KN_REPORT_WAITING, /* value: for how many seconds it may be silent, as it awaits background work
                        */
    KN_REPORT_BLOCKED, /* value: whether the rank only waits in MPI */
    KN_REPORT_PRESENT, /* value: the number of the roll call, or 0 for a heartbeat */
    KN_REPORT_LEAVING, /* an agent's last, in a job with fault tolerance */
    KN_REPORT_FAULT,   /* why the job cannot go on */
    KN_REPORT_SIGNALLED, /* value: a signal that the agent got, as from a batch system */
};

/* A later KN_ORDER_END replaces an earlier one. */
enum kn_end {
    KN_END_NOT_YET,
    KN_END_CHECKPOINT, /* ranks are left to finish, and their ends are still reported */
    KN_END_FINISH,     /* all ranks have ended, and their background work is not killed */
    KN_END_INTERRUPT,  /* a signal from outside, which may also reach the ranks by another way */
    KN_END_STOP,       /* a signal of mpiexec's own */
};

enum kn_stage {
    KN_STAGE_OUTSIDE_MPI,
    KN_STAGE_INITIALIZED,
    KN_STAGE_INACTIVE, /* its sessions have ended, but others may wait for it in a later one */
    KN_STAGE_FINALIZED,
    KN_STAGE_ABORTED,
};

struct kn_control_message {
    enum kn_control_message_type type;
    uint32_t agent; /* whom an order is for, or KN_EVERY; whom a report is from */
    uint32_t world, rank, value;
    struct kn_view body;
};

struct kn_view kn_view_of_text(const char *text);
struct kn_view kn_view_of_bytes(const struct kn_bytes *bytes);

void kn_control_message_put(struct kn_bytes *frames, const struct kn_control_message *message);

/* Takes a whole frame if there is one. Its body lasts until `frames` is added to. */
bool kn_control_message_take(struct kn_bytes *frames, struct kn_control_message *message);

void kn_control_message_put_lines(struct kn_bytes *lines, const struct kn_control_message *report);

/* Whether `line`, which ends in a newline, is part of a report, and from which agent. */
bool kn_line_sender(struct kn_view line, uint32_t *agent);
void kn_line_decode(struct kn_view line, struct kn_bytes *frames);
