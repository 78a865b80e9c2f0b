/* Long data among all members of a node, in rounds. Each member has a buffer of two halves. In a
 * step it writes one half, and reads what any others wrote in the step before. A barrier along the
 * tree (tree.h) follows each step, so no member polls any outside its groups. Data that passes
 * through several members takes a step for each, and later rounds follow a step behind.
 *
 * The first barrier also tells all where each member's buffer is, and a value of the algorithm's.
 */
#pragma once

#include "coll/shm/tree.h"

struct kn_round_peer {
    uint64_t value;
    /* What it gave as `attached`; valid only in agree(). */
    const char *attached;
    uint8_t buffer, half;
    /* For the algorithm. */
    size_t begin, end;
};

struct kn_rounds;

struct kn_rounds_algorithm {
    /* Lays out the halves, of which `round_bytes`, a power of two, may be used. It is called again,
     * and step 0 repeated, if some member turns out to have less. */
    void (*divide)(const void *args, struct kn_rounds *rounds);
    /* Sets `last_step` from the peers' values, or returns an error, as all members then do. */
    int (*agree)(const void *args, struct kn_rounds *rounds);
    /* It runs without the lock. The last step writes nothing. */
    void (*work)(const void *args, struct kn_rounds *rounds);
};

struct kn_rounds {
    /* The algorithm sets these, and zeroes the rest. With one listener there can be no step. */
    const struct kn_rounds_algorithm *algorithm;
    struct kn_tree_call call;
    uint64_t value;
    /* Short data that goes along with the value; if there is any, the value is its length. */
    struct kn_data attached;
    bool needs_buffer;
    /* About what a member copies in the whole call. */
    size_t work_bytes;

    size_t round_bytes;
    long step, last_step;
    enum { KN_ROUNDS_BEGIN, KN_ROUNDS_MEET, KN_ROUNDS_WORK, KN_ROUNDS_WAIT } phase;
    uint8_t buffer;
    bool keeps_loan, ends_with_barrier;
    struct kn_tree_state tree;
};

/* After kn_tiers_begin(). Returns KN_AGAIN, or else has finished its last call. */
int kn_rounds_advance(struct kn_rounds *rounds, const void *args);

/* The half that this step writes; and the one that the member at that position wrote last. */
char *kn_rounds_output(struct kn_rounds *rounds);
const char *kn_rounds_input(struct kn_rounds *rounds, int position);

bool kn_rounds_all_have_buffers(const struct kn_rounds *rounds);

/* As kn_loan_abandon(). */
uint32_t kn_rounds_abandon_loan(struct kn_tiers *tiers);

/* Pieces that the members have written, at the start of their halves, for all to read. With relays,
 * a piece crosses to each other socket once: one member there copies it for the rest, to a place
 * after its own piece, and they read it a step later. */
struct kn_pieces {
    /* The places that each member has for that, and their size. */
    int relays;
    size_t most_bytes;
    /* 0 for a piece that does not exist, in any round. */
    size_t (*length)(const void *args, const struct kn_rounds *rounds, int position, long round);
    void (*store)(const void *args, const struct kn_rounds *rounds, int position, long round,
                  struct kn_payload piece);
};

/* How many relays the grouping needs, or 0 if there is one socket. The members of a very small
 * socket do without. */
int kn_pieces_relays(const struct kn_grouping *grouping);

/* `round` is the one whose pieces the step before has written. */
void kn_pieces_read(const struct kn_pieces *pieces, const void *args, struct kn_rounds *rounds,
                    long round);
