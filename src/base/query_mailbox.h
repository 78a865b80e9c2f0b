/* The query mailbox, through which `koine why` asks a running job what it waits for. It is the
 * start of a memfd named "koine". The client opens that through /proc/PID/fd, so the kernel admits
 * only the job's owner.
 *
 * The client locks the file, stores a new query, and waits until `answered` equals it. One of the
 * node's ranks takes the query within a second, and asks all the others. Its answer is packed
 * lines (tool/stuck/lines.h). A launcher's mailbox answers with the finished report. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

#define KN_MAILBOX_OPEN UINT32_C(0x6b6e0002)

/* A query is any number but the previous one, with these flags as its low bits. */
enum { KN_QUERY_JSON = 1, KN_QUERY_STACKS = 2, KN_QUERY_FLAGS = 3 };

struct kn_query_mailbox {
    /* KN_MAILBOX_OPEN, stored with release once the next three are set. */
    _Atomic uint32_t state;
    _Atomic int32_t ranks, nodes;
    _Atomic uint64_t job;
    _Atomic uint32_t query, taken;
    /* Stored with release, after the answer's place in the file. */
    _Atomic uint32_t answered;
    uint64_t answer_offset, answer_bytes;
};
