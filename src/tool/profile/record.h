/* What one rank measures. All of it can be sent as bytes. Times are in nanoseconds. */
#pragma once

#include "coll/algorithm_names.h"
#include "p2p/counters.h"
#include "transport/choice.h"

/* MPI has fewer functions, and shorter names. */
enum { KN_MOST_FUNCTIONS = 1024, KN_FUNCTION_NAME_BYTES = 48 };

struct kn_function_time {
    char name[KN_FUNCTION_NAME_BYTES];
    int64_t calls, time, waiting;
};

struct kn_rank_profile {
    int32_t rank, function_count;
    char host[72];
    /* On the calendar's clock, which the nodes have in common. */
    int64_t start, end;
    /* While the thread that started MPI was in no call. */
    int64_t outside;
    int64_t calls_left_out;
    struct kn_traffic sent[KN_MOST_TRANSPORTS];
    struct kn_algorithm_counts algorithms;
    struct kn_function_time functions[];
};

/* A call, or a run of short calls of one function. Times count from the profile's start. */
struct kn_timeline_span {
    int64_t start, end, waiting;
    uint32_t calls;
    uint16_t function, thread;
};

void kn_record_start(int64_t start, size_t most_spans);

/* Ends the running call and the recording, and hands over the results. */
struct kn_rank_profile *kn_record_stop(struct kn_timeline_span **spans, size_t *span_count);
