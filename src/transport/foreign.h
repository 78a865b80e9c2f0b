/* Processes of other jobs. Each gets a number from kn_job.size on, and is reached over TCP. It is
 * enough that one of two processes knows the other's address. */
#pragma once

#include <netinet/in.h>

#include "wireup/wireup.h"

/* The transport that reaches them. */
extern const struct kn_transport *const kn_foreign_transport;

/* Names a process among all jobs. `job` is its kn_job.id. */
struct kn_identity {
    uint64_t job;
    int32_t rank;
} __attribute__((packed));

/* What it takes to connect to a process. It may be copied as bytes, and has no padding. */
struct kn_proc_address {
    struct kn_identity identity;
    /* The second is 0 unless its job tolerates failures. */
    uint16_t port, detector_port;
    /* Admits its holder as a process of another job, never as a rank of that one. */
    uint8_t key[KN_KEY_BYTES];
    /* Those that are not used are zero, and come last. */
    struct in6_addr addresses[4];
};

KN_INLINE int kn_proc_address_count(const struct kn_proc_address *address)
{
    int count = KN_LENGTH(address->addresses);
    while (count && IN6_IS_ADDR_UNSPECIFIED(&address->addresses[count - 1]))
        count--;
    return count;
}

/* Its rank if it is of this job; otherwise a number that it keeps from the first mention on. */
int kn_proc_of(struct kn_identity identity);
struct kn_identity kn_identity_of(int proc);

/* An order of processes on which all agree. */
KN_INLINE bool kn_identity_precedes(struct kn_identity a, struct kn_identity b)
{
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}

/* Opens TCP, if it is not open yet. */
int kn_proc_address_own(struct kn_proc_address *address);

/* Returns the process's number. From now on it can be connected to. */
int kn_proc_address_learn(const struct kn_proc_address *address);
/* What was learnt, or NULL. */
const struct kn_proc_address *kn_proc_address_of(int proc);

/* Adds or removes (-1) a reason to need the process. While there is one, its death ends this job.
 * Otherwise it may end in any way, and what is sent to it then is dropped. */
void kn_proc_add_connections(int proc, int change);
/* Whether this job cannot go on without it. */
bool kn_proc_is_needed(int proc);
bool kn_other_jobs_are_needed(void);

/* Whether this process has heard of any process of that job. */
bool kn_job_is_known(uint64_t job);

/* For KN_WAIT_UNTIL(), about a process that is not needed and may be long gone. True once it is
 * connected, or once that has failed: then `result` is MPI_ERR_PORT. */
bool kn_proc_try_connect(int proc, int *result);

/* The key in this job's addresses. */
void kn_foreign_key(uint8_t key[KN_KEY_BYTES]);
