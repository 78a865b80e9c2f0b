/* The report on a stuck job is made of lines, each about a run of ranks in the same state. */
#pragma once

#include <stdio.h>

#include "base/compiler.h"

enum kn_rank_activity {
    KN_RANK_WAITS,
    KN_RANK_NEAR_MISS,
    /* Inside a call that is not waiting, or that has only just begun to. */
    KN_RANK_IN_CALL,
    KN_RANK_OUTSIDE_MPI,
    KN_RANK_SILENT,
    KN_RANK_UNASKED,
    /* Beside its other lines: a rank that keeps short sends waiting. */
    KN_RANK_FLOW_CONTROL,
};

enum kn_transfer { KN_NO_TRANSFER, KN_RECEIVING, KN_SENDING };

/* Ranks share a line only if these bytes are equal. */
struct kn_rank_state {
    enum kn_rank_activity doing;
    enum kn_transfer transfer;
    /* For a near miss, the tag and the subject are those of the message that came. */
    int tag, wanted_tag;
    /* How many more transfers a wait for several requests may be waiting for. */
    int others;
    /* Under flow control, the memory of the unexpected messages. */
    int mebibytes;
    bool from_other_rank, on_other_comm;
    char call[42], subject[80], caller[96];
};

struct kn_line {
    struct kn_rank_state state;
    int first, last;
    /* The first rank's peer, as a rank of the job or MPI_ANY_SOURCE, and what each next one adds.
     */
    int peer, peer_step;
    /* The first rank's. */
    int pid;
    char host[64];
    /* The shortest. */
    float seconds;
};

struct kn_lines {
    struct kn_line *items;
    size_t count;
};

void kn_lines_add(struct kn_lines *lines, const void *items, size_t count);

/* Sorts by state and rank, and joins the runs that continue each other. */
void kn_lines_merge(struct kn_lines *lines);

/* With all locks: adds this rank's lines. `call` is the MPI function that it is in, or NULL. */
void kn_lines_describe_self(struct kn_lines *lines, const char *call);

/* Each takes merged lines. The text leaves out all but the `most` first. */
void kn_lines_print(FILE *out, const struct kn_lines *lines, size_t most);
void kn_lines_print_json(FILE *out, const struct kn_lines *lines);
