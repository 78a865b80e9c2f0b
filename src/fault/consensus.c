#include "fault/consensus.h"

#include <string.h>

#include "base/compiler.h"
#include "base/memory.h"

enum { NONE = -1 };

struct kn_consensus_contact {
    int member;
    bool is_child, has_voted;
    /* The ballots that it has been sent, and has accepted. */
    int proposed, accepted;
};

size_t kn_vote_bytes(const struct kn_vote *vote)
{
    return sizeof *vote + vote->absentee_count * sizeof *vote->absentees;
}

static void set_vote(struct kn_vote **place, const struct kn_vote *vote)
{
    *place = memcpy(kn_reallocate(*place, 1, kn_vote_bytes(vote)), vote, kn_vote_bytes(vote));
}

static void merge_vote(struct kn_consensus *consensus, const struct kn_vote *b)
{
    struct kn_vote *a = consensus->votes;
    struct kn_vote *both = kn_allocate(1, kn_vote_bytes(a) + kn_vote_bytes(b));
    for (int i = 0; i < 2; i++) {
        both->ids[i] = KN_MIN(a->ids[i], b->ids[i]);
        both->flags[i] = a->flags[i] & b->flags[i];
    }
    both->is_revoked = a->is_revoked | b->is_revoked;
    for (uint32_t i = 0, j = 0; i < a->absentee_count || j < b->absentee_count;) {
        const int32_t in_a = i < a->absentee_count ? a->absentees[i].member : INT32_MAX;
        const int32_t in_b = j < b->absentee_count ? b->absentees[j].member : INT32_MAX;
        both->absentees[both->absentee_count++] = (struct kn_absentee){
            KN_MIN(in_a, in_b),
            in_a == in_b && a->absentees[i].is_acknowledged && b->absentees[j].is_acknowledged};
        i += in_a <= in_b;
        j += in_b <= in_a;
    }
    free(a);
    consensus->votes = both;
}

static void add_absentee(struct kn_consensus *consensus, int member)
{
    struct kn_vote *votes = consensus->votes;
    uint32_t place = votes->absentee_count;
    while (place && votes->absentees[place - 1].member > member)
        place--;
    if (place && votes->absentees[place - 1].member == member)
        return;
    votes = consensus->votes =
        kn_reallocate(votes, 1, kn_vote_bytes(votes) + sizeof *votes->absentees);
    memmove(votes->absentees + place + 1, votes->absentees + place,
            (votes->absentee_count++ - place) * sizeof *votes->absentees);
    votes->absentees[place] = (struct kn_absentee){member, false};
}

void kn_consensus_begin(struct kn_consensus *consensus, const struct kn_vote *own)
{
    set_vote(&consensus->votes, own);
    consensus->ballot = consensus->voted_to = consensus->accepted_to = NONE;
}

void kn_consensus_destroy(struct kn_consensus *consensus)
{
    free(consensus->votes);
    free(consensus->proposal);
    free(consensus->contacts);
}

static struct kn_consensus_contact *contact_of(struct kn_consensus *consensus, int member)
{
    for (int i = 0; i < consensus->contact_count; i++)
        if (consensus->contacts[i].member == member)
            return &consensus->contacts[i];
    consensus->contacts = kn_reallocate(consensus->contacts, (size_t)consensus->contact_count + 1,
                                        sizeof *consensus->contacts);
    struct kn_consensus_contact *contact = &consensus->contacts[consensus->contact_count++];
    *contact = (struct kn_consensus_contact){member, .proposed = NONE, .accepted = NONE};
    return contact;
}

#define FOR_EACH_CONTACT(contact, consensus)                                                       \
    for (struct kn_consensus_contact *contact = (consensus)->contacts;                             \
         contact && contact < (consensus)->contacts + (consensus)->contact_count; contact++)

/* NONE for the root. */
static int find_parent(const struct kn_consensus *consensus)
{
    for (int member = consensus->self; member > 0;) {
        member = (member - 1) / consensus->radix;
        if (!consensus->is_dead(consensus, member))
            return member;
    }
    for (int member = 0; member < consensus->self; member++)
        if (!consensus->is_dead(consensus, member))
            return member;
    return NONE;
}

static void adopt_children_of(struct kn_consensus *consensus, int parent);

/* Or, if it is dead, its nearest live descendants. */
static void adopt(struct kn_consensus *consensus, int member)
{
    if (consensus->is_dead(consensus, member)) {
        add_absentee(consensus, member);
        adopt_children_of(consensus, member);
    } else if (member != consensus->self) {
        contact_of(consensus, member)->is_child = true;
    }
}

static void adopt_children_of(struct kn_consensus *consensus, int parent)
{
    const int64_t first = (int64_t)parent * consensus->radix + 1;
    for (int64_t child = first; child < KN_MIN(first + consensus->radix, consensus->size); child++)
        adopt(consensus, (int)child);
}

static void find_children(struct kn_consensus *consensus, bool is_root)
{
    FOR_EACH_CONTACT(contact, consensus)
    contact->is_child = false;
    adopt_children_of(consensus, consensus->self);
    if (is_root)
        adopt(consensus, 0);
}

static void send_step(struct kn_consensus *consensus, int to, enum kn_consensus_step step,
                      const struct kn_vote *vote)
{
    consensus->send(consensus, to,
                    &(struct kn_consensus_message){step, consensus->self, consensus->ballot, vote});
}

static void decide(struct kn_consensus *consensus, int informant)
{
    consensus->is_decided = true;
    FOR_EACH_CONTACT(contact, consensus)
    if (contact->member != informant && !consensus->is_dead(consensus, contact->member))
        send_step(consensus, contact->member, KN_CONSENSUS_COMMIT, NULL);
}

void kn_consensus_receive(struct kn_consensus *consensus,
                          const struct kn_consensus_message *message)
{
    if (message->step == KN_CONSENSUS_COMMIT) {
        /* Only a member that the others have given up as dead can lack the proposal. */
        if (consensus->proposal)
            decide(consensus, message->from);
        return;
    }
    struct kn_consensus_contact *contact = contact_of(consensus, message->from);
    if (message->step == KN_CONSENSUS_ACCEPT) {
        contact->accepted = KN_MAX(contact->accepted, message->ballot);
    } else if (message->step != KN_CONSENSUS_PROPOSE) {
        contact->has_voted = true;
        merge_vote(consensus, message->vote);
    } else if (message->ballot > consensus->ballot) {
        consensus->ballot = message->ballot;
        set_vote(&consensus->proposal, message->vote);
    }
}

static bool have_children_voted(const struct kn_consensus *consensus)
{
    FOR_EACH_CONTACT(contact, consensus)
    if (contact->is_child && !contact->has_voted)
        return false;
    return true;
}

static void vote(struct kn_consensus *consensus, int parent)
{
    if (consensus->voted_to == parent || !(consensus->proposal || have_children_voted(consensus)))
        return;
    consensus->voted_to = parent;
    send_step(consensus, parent, consensus->proposal ? KN_CONSENSUS_VOTE_AGAIN : KN_CONSENSUS_VOTE,
              consensus->proposal ?: consensus->votes);
}

static void propose(struct kn_consensus *consensus)
{
    if (!consensus->proposal && have_children_voted(consensus))
        set_vote(&consensus->proposal, consensus->votes);
    if (consensus->proposal)
        consensus->ballot = consensus->self;
}

/* Says whether all children have accepted it. */
static bool pass_proposal_down(struct kn_consensus *consensus)
{
    bool is_accepted = true;
    FOR_EACH_CONTACT(contact, consensus)
    {
        if (!contact->is_child || contact->accepted == consensus->ballot)
            continue;
        is_accepted = false;
        if (contact->proposed != consensus->ballot)
            send_step(consensus, contact->member, KN_CONSENSUS_PROPOSE, consensus->proposal);
        contact->proposed = consensus->ballot;
    }
    return is_accepted;
}

void kn_consensus_advance(struct kn_consensus *consensus)
{
    const int parent = find_parent(consensus);
    find_children(consensus, parent == NONE);
    if (parent == NONE)
        propose(consensus);
    else
        vote(consensus, parent);
    if (!consensus->proposal || !pass_proposal_down(consensus))
        return;
    if (parent == NONE) {
        decide(consensus, NONE);
    } else if (consensus->accepted_to != parent ||
               consensus->accepted_ballot != consensus->ballot) {
        consensus->accepted_to = parent;
        consensus->accepted_ballot = consensus->ballot;
        send_step(consensus, parent, KN_CONSENSUS_ACCEPT, NULL);
    }
}

/* Any step after the vote shows that this member has voted, and so by now has decided. */
enum kn_stray_action kn_consensus_stray(enum kn_consensus_step step, bool may_begin)
{
    if (step == KN_CONSENSUS_COMMIT)
        return KN_STRAY_DROP;
    return step == KN_CONSENSUS_VOTE && may_begin ? KN_STRAY_KEEP : KN_STRAY_ANSWER_WITH_COMMIT;
}
