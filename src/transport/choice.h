/* Which transports this process opens, and which one it uses for each peer. */
#pragma once

#include "transport/candidate.h"

/* All transports: those within a node first, and of two that are equally fast, the better. X(name)
 * stands for the kn_candidate_name that its folder defines. */
#define KN_TRANSPORTS(X) X(shm) X(ucx) X(ofi) X(tcp)

#define KN_DECLARE_CANDIDATE(name) extern const struct kn_candidate kn_candidate_##name;
KN_TRANSPORTS(KN_DECLARE_CANDIDATE)
#define KN_CANDIDATE_PLACE(name) KN_PLACE_OF_##name,
enum { KN_TRANSPORTS(KN_CANDIDATE_PLACE) KN_MOST_TRANSPORTS };

extern const struct kn_candidate *const kn_candidates[KN_MOST_TRANSPORTS];

/* The transport at that place of the list, open or not; NULL past the last. */
const struct kn_transport *kn_transport_candidate(int place);
int kn_transport_place(const struct kn_transport *transport);

/* Those that are open, best first, up to a NULL. */
extern const struct kn_transport *kn_open_transports[KN_MOST_TRANSPORTS + 1];

/* Between the start of the wire-up and its exchange. */
int kn_transports_open(void);
/* After the exchange: tells the user, once for the job, of fast hardware that is left idle. */
void kn_transports_warn(void);
/* After the exchange, opens one that this job's own ranks had no need of, unless it is open. */
int kn_transport_open_late(const struct kn_transport *transport);
/* Whether that has been asked for, so that processes of other jobs may take part. */
extern bool kn_meets_other_jobs;
/* Whether a fabric is open, or KOINE_TRANSPORTS or the hardware calls for one. */
bool kn_fabrics_may_open(void);
/* Whether the fabric at that place is open. With endpoint 0's lock, this tries once to open it if
 * it `is_needed` or demanded. */
bool kn_fabric_open_late(int place, bool is_needed);
bool kn_transport_is_open(int place);
void kn_transports_close(void);
/* Calls each candidate's fence(). */
void kn_transports_fence(int proc, const char *text);

/* What KOINE_TRANSPORTS says of the candidate with that name. */
bool kn_transport_is_left_out(const char *name, bool *is_demanded);

/* Whether a better transport is open that may have peers, and so shares the polling time. */
bool kn_better_transport_is_used(const struct kn_transport *transport);

/* Ends the job if there is none. */
const struct kn_transport *kn_transport_to(int proc);
