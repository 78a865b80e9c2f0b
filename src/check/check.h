/* The checker. While it is on no lock is biased, and the entry points take a slower path, which
 * the API table describes: kn_check_begin(), the row's checks around its core function, and
 * kn_check_end(). All ranks of a job check, or none. A rank under a memory tool takes
 * that path too, with no kind of finding to look for (tools.h). */
#pragma once

#include "base/list.h"
#include "check/finding.h"
#include "p2p/request.h"

/* One call of the program's. */
struct kn_checked_call {
    /* This rank, the MPI function, and where it was called. */
    struct kn_side side;
    void *return_address;
    /* Its buffers are in use from each start of its request, and not yet. */
    bool is_persistent;
    /* See buffers.h. */
    struct kn_list buffers;
    /* What its request is to keep, or NULL. */
    struct kn_checked_operation *operation;
};

void kn_check_begin(struct kn_checked_call *call, void *return_address, bool is_persistent);

/* Returns `rc`, the call's result. `request` is NULL for a call that makes none. */
int kn_check_end(struct kn_checked_call *call, int rc, struct kn_request **request);
