/* What the parts of the tracer share. */
#pragma once

#include <stddef.h>

#include "tracer.h"

enum { LINE_BYTES = 64 };

/* Whether this thread is within a call. */
extern _Thread_local bool is_tracing __attribute__((tls_model("initial-exec")));

/* process.c: whether the address lies in the node's file, and where. */
bool find_offset(const volatile void *address, uint64_t *offset);

/* coherence.c */
void note_range(const volatile void *address, size_t bytes, bool writes);

/* An atomic access is made between these two, so that it sees the version that was counted. */
struct line *begin_atomic(const volatile void *address, bool writes);
void end_atomic(struct line *line);
