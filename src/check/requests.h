/* The checker follows each request of the program's, through a class that wraps its own. */
#pragma once

#include "check/check.h"

/* A module's part of what is known of a request. Its functions run with the request's lock, and
 * all but destroy() are optional. */
struct kn_checked_operation {
    const struct kn_checked_operation_class {
        /* Before and after each start of a persistent request. started() also follows the call that
         * makes any other. */
        void (*starting)(struct kn_checked_operation *operation);
        void (*started)(struct kn_checked_operation *operation, int rc);
        void (*cancelling)(struct kn_checked_operation *operation);
        /* The program has freed it while it was active. */
        void (*abandoned)(struct kn_checked_operation *operation);
        /* Once for each completion, before the program learns of it. With `may_hold`, the program
         * waits for this request whatever the others do, and so may be kept waiting. */
        void (*completed)(struct kn_checked_operation *operation, bool may_hold);
        /* Also if the call fails. */
        void (*destroy)(struct kn_checked_operation *operation);
    } * class;
    /* NULL until the call has made it. */
    struct kn_request *request;
    /* Those of the request; see buffers.h. */
    struct kn_list *buffers;
};

/* Takes over the call's buffers and operation. It may replace the request. */
void kn_check_follow_request(struct kn_checked_call *call, struct kn_request **request);
