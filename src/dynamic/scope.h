/* How far a published name is known. */
#pragma once

#include "object/info.h"

/* Two jobs share a name if the scopes of both take in the other job. */
enum kn_name_scope {
    /* The job's family: itself, the jobs that it has spawned, and those that spawned it. */
    KN_NAMES_JOB,
    KN_NAMES_ALLOCATION,
    KN_NAMES_USER,
    /* Like the last, but the program has asked for it, and so its client need not. */
    KN_NAMES_GLOBAL,
};

/* From the call's info keys, or else from the settings. */
int kn_name_scope_of(const struct kn_info *info, enum kn_name_scope *scope);

/* A hash that names this batch allocation, or 0 outside one. */
uint64_t kn_allocation_id(void);

struct kn_job_family {
    /* Its first job's. */
    uint64_t id;
    /* Whether Koine's mpiexec started that job, and so serves the whole family. */
    bool is_under_mpiexec;
};

struct kn_job_family kn_job_family(void);

/* What a parent leaves for its children under KN_FAMILY_KEY, and how they take it. */
#define KN_FAMILY_KEY "koine-family"
enum { KN_FAMILY_TEXT_BYTES = 20 };
const char *kn_job_family_write(char text[KN_FAMILY_TEXT_BYTES]);
void kn_job_family_join(const char *text);
