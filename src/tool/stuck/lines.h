/* The report on a stuck job is made of lines, each about a run of ranks in the same state. */
#pragma once

#include <stdio.h>

#include "base/map.h"

enum kn_rank_activity {
    KN_RANK_WAITS,
    KN_RANK_NEAR_MISS,
    /* Inside a call that is not waiting, or that has only just begun to. */
    KN_RANK_IN_CALL,
    KN_RANK_OUTSIDE_MPI,
    KN_RANK_SILENT,
    KN_RANK_UNASKED,
    KN_RANK_FAILED,
    /* Beside its other lines: a rank that keeps short sends waiting. */
    KN_RANK_FLOW_CONTROL,
    /* Likewise: it made the call while another thread was in the other. The subject is its level.
     */
    KN_RANK_CONCURRENT_CALLS,
    /* Likewise: the stack of some of its threads, which `site` is the key of. */
    KN_RANK_STACK,
};

enum kn_transfer { KN_NO_TRANSFER, KN_RECEIVING, KN_SENDING };

/* Ranks share a line only if these bytes are equal, so there is no padding. */
struct kn_rank_state {
    enum kn_rank_activity doing;
    enum kn_transfer transfer;
    /* For a near miss, the tag and the subject are those of the message that came. */
    int tag, wanted_tag;
    /* How many more transfers a wait for several requests may be waiting for. */
    int others;
    /* Under flow control, the memory of the unexpected messages. */
    int mebibytes;
    /* How many of each rank's threads have the stack. */
    int threads;
    bool is_main_thread;
    bool from_other_rank, on_other_comm;
    /* Whether only the checker keeps it waiting. The other call then started the operation. */
    bool is_held;
    char call[44], other_call[44], subject[80];
    /* Where those were called, as keys of texts. */
    uint64_t site, other_site;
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
    /* The long texts, each once however many lines have it. */
    struct kn_map texts;
};

void kn_lines_add(struct kn_lines *lines, const void *items, size_t count);
void kn_lines_free(struct kn_lines *lines);

/* A text has the same key in every process. NULL has the key 0. */
uint64_t kn_lines_keep_text(struct kn_lines *lines, const char *text);
const char *kn_lines_text(const struct kn_lines *lines, uint64_t key);

/* The lines as bytes for another process, which go to `to` unless that is NULL. Returns how many.
 */
size_t kn_lines_pack(const struct kn_lines *lines, char *to);
/* Adds such lines. False if the bytes are anything else. */
bool kn_lines_unpack(struct kn_lines *lines, const char *bytes, size_t size);

/* Sorts by state and rank, and joins the runs that continue each other. */
void kn_lines_merge(struct kn_lines *lines);

/* Replaces addresses with functions, files and lines, and merges. This reads debug information, so
 * only the process that prints the report calls it. */
void kn_lines_resolve(struct kn_lines *lines);

/* With all locks: adds this rank's lines. `call` is the MPI function that it is in, or NULL. */
void kn_lines_describe_self(struct kn_lines *lines, const char *call);

/* Prints ", called from" and so on, unless `site` is NULL. */
void kn_print_caller(FILE *out, const char *site);

/* Each takes resolved lines. The text leaves out all but the `most` first. */
void kn_lines_print(FILE *out, const struct kn_lines *lines, size_t most);
void kn_lines_print_json(FILE *out, const struct kn_lines *lines);
