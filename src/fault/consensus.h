/* The agreement protocol, for one member and one agreement. It knows nothing of MPI's objects, so
 * that a simulator can run it.
 *
 * The members form a tree by their numbers. A member's parent is its nearest live ancestor, or else
 * the root, which is the lowest live member. Four waves cross that tree:
 *
 * 1. Votes go up, and are merged on the way.
 * 2. The root's proposal comes down, under a ballot, which is the root's number.
 * 3. Acceptances go up.
 * 4. The commit comes down, and each member returns the proposal that it has.
 *
 * A member whose parent dies repeats its last word to the new one. A new root that has a proposal
 * proposes it again. If it has none, nothing can have been committed, and it gathers votes afresh.
 *
 * So a commit implies that every live member has the decision, and need not carry it. A member that
 * has decided can therefore forget the agreement, or exit: it answers a late message with a commit.
 *
 * The failure detector must be perfect: all learn of each death in time, and of no other. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What members contribute and decide. Merging is commutative and idempotent. */
struct kn_vote {
    /* The least wins. */
    uint64_t ids[2];
    /* These are ANDed. */
    int32_t flags[2];
    uint32_t is_revoked;
    uint32_t absentee_count;
    /* The dead, in order. */
    struct kn_absentee {
        int32_t member;
        /* By all whose votes are merged here. */
        uint32_t is_acknowledged;
    } absentees[];
};

size_t kn_vote_bytes(const struct kn_vote *vote);

enum kn_consensus_step {
    KN_CONSENSUS_VOTE,
    /* A proposal that its sender has, in place of a vote. It stands for all. */
    KN_CONSENSUS_VOTE_AGAIN,
    KN_CONSENSUS_PROPOSE,
    KN_CONSENSUS_ACCEPT,
    KN_CONSENSUS_COMMIT,
};

struct kn_consensus_message {
    enum kn_consensus_step step;
    /* A commit may be from -1, for a member that no longer knows its number. */
    int from, ballot;
    /* For the first three steps. */
    const struct kn_vote *vote;
};

struct kn_consensus {
    /* The owner sets these, and zeroes the rest. */
    int size, self, radix;
    bool (*is_dead)(const struct kn_consensus *consensus, int member);
    /* It must not call back. */
    void (*send)(struct kn_consensus *consensus, int to,
                 const struct kn_consensus_message *message);

    /* `proposal` is the decision once this is set. */
    bool is_decided;
    struct kn_vote *votes, *proposal;
    int ballot;
    /* To whom the vote has gone; to whom the acceptance, and of which ballot. */
    int voted_to, accepted_to, accepted_ballot;
    /* The children, and whoever else has sent something. */
    struct kn_consensus_contact *contacts;
    int contact_count;
};

void kn_consensus_begin(struct kn_consensus *consensus, const struct kn_vote *own);
void kn_consensus_destroy(struct kn_consensus *consensus);

/* Until it is decided. Call the second after the start, after messages, and after a death. */
void kn_consensus_receive(struct kn_consensus *consensus,
                          const struct kn_consensus_message *message);
void kn_consensus_advance(struct kn_consensus *consensus);

/* What a member does with a message of an agreement that it is not in. */
enum kn_stray_action { KN_STRAY_DROP, KN_STRAY_KEEP, KN_STRAY_ANSWER_WITH_COMMIT };

/* `may_begin` is false if the member knows that it has decided that one. */
enum kn_stray_action kn_consensus_stray(enum kn_consensus_step step, bool may_begin);
