/* The largest offset, and the errors that have no errno value. */
#pragma once

#include <stdint.h>

/* No data lies at or above this offset. */
#define KN_DISK_END (INT64_MAX - 2)

enum {
    /* A write must bypass the client's cache, and the file system does not allow that. */
    KN_NO_DIRECT_IO = -1,
    /* A lock that is not Koine's has kept an access waiting for KN_FOREIGN_LOCK_SECONDS. */
    KN_FOREIGN_LOCK = -2,
    /* So has one of Koine's, after a rank's death. */
    KN_ORPHANED_LOCK = -3,
    /* An aggregator lacks a requester's message. */
    KN_LOST_MESSAGE = -4,
};
