/* The processes that the detector knows, and where their detectors listen. It keeps its own table
 * of other jobs, since that of transport/foreign.h needs endpoint 0's lock. */
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "transport/foreign.h"
#include "transport/tcp/directory.h"

KN_INLINE uint64_t kn_identity_hash(struct kn_identity identity)
{
    return kn_hash_number(kn_hash_number(0, identity.job), (uint32_t)identity.rank);
}

/* A process of another job that is needed, or has been. */
struct kn_other {
    int proc;
    struct kn_proc_address address;
    bool is_needed, has_answered;
    struct kn_other_job *job;
    struct kn_tcp_host *host;
};

struct kn_other_job {
    struct kn_link link;
    uint64_t id;
    int count, needed;
    /* Set only for one without fault tolerance. */
    bool has_failed;
    struct kn_other **members;
};

/* Those with a process that is needed. */
extern struct kn_list kn_needed_jobs;

void kn_directory_note_need(int proc, const struct kn_proc_address *address, bool is_needed);
/* NULL for a rank of this job. */
struct kn_other *kn_directory_other(int proc);

/* False for a process that has never been needed. */
bool kn_directory_identity(int proc, struct kn_identity *identity);
/* Its number; or -1 if it is of another job, and not needed now. */
int kn_directory_needed_proc(struct kn_identity identity);

/* Before the exchange, in a job on several nodes. */
int kn_directory_publish(uint16_t port);

struct kn_detector_address {
    struct kn_tcp_host *host;
    /* 0 if the process's job does not tolerate failures. */
    uint16_t port;
};

/* For a rank of this job it may ask the launcher, and any thread may call it. */
int kn_directory_look_up(int proc, struct kn_detector_address *address);
