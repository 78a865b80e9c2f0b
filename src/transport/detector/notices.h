/* What this process knows of failed processes and finalized jobs, as a list of notices that only
 * grows. Each is passed on once: to the node's other ranks, and over every channel. */
#pragma once

#include "transport/detector/shared.h"
#include "transport/foreign.h"

struct kn_notice {
    struct kn_identity subject;
    uint32_t cause;
};

int kn_notice_count(void);
struct kn_notice kn_notice_at(int place);

/* Does nothing if that is known. If it says that this process has failed, that ends. */
void kn_notice_add(struct kn_identity subject, enum kn_cause cause);

/* The notice of that process's failure, or NULL. */
const struct kn_notice *kn_notice_of_failure(struct kn_identity subject);
bool kn_notices_job_has_finished(uint64_t job);
/* Whether either holds. */
bool kn_notices_is_over(struct kn_identity subject);

/* From then on nothing is declared, so that no rank recovers from the end of the others. */
bool kn_notices_job_has_aborted(void);

/* Takes what the node's other ranks have added, and what was declared outside the detector. */
void kn_notices_collect(void);

/* Calls kn_proc_declare_failed() for the new ones; and for that of one process, if there is one. */
void kn_notices_declare(void);
void kn_notices_declare_proc(int proc);

/* Ends this process alone, in a way that launchers take for a failure. */
KN_PRINTF(1) _Noreturn void kn_end_as_failed(const char *format, ...);
