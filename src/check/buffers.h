/* The buffers that MPI is using. One that it writes may overlap no other, and the program may
 * change none. */
#pragma once

#include "check/check.h"

/* What MPI does with a buffer. */
enum kn_buffer_access { KN_BUFFER_READ, KN_BUFFER_WRITTEN };

/* Checks a call's argument `name`, and adds it to the call's list, unless it has no bytes. It is in
 * use until the call returns or its request completes, unless the caller takes it off the list. */
void kn_buffers_add(struct kn_checked_call *call, const char *name, const void *buffer,
                    MPI_Count count, struct kn_type *type, enum kn_buffer_access access);

/* Checks only that the memory is there, for a window or an attached buffer. */
void kn_check_range(const struct kn_checked_call *call, const char *name, const void *base,
                    MPI_Count bytes);

/* A buffer in use that another operation with that access to the bytes must not overlap. It has no
 * name if there is none. */
struct kn_buffer_use {
    struct kn_side side;
    const char *name;
};

struct kn_buffer_use kn_buffers_find(const void *address, size_t bytes,
                                     enum kn_buffer_access access);

/* The functions below take such a list. */

/* For the start of a persistent request: they come into use. */
void kn_buffers_start(struct kn_list *buffers);

/* For buffers that stay in use after the call: their memory must last until they end. */
void kn_buffers_watch(struct kn_list *buffers);

/* For the memory tools (tools.h): the call is about to return, and leaves no request; and those
 * that are written get their values from a window. */
void kn_buffers_return(struct kn_list *buffers);
void kn_buffers_mark_defined(struct kn_list *buffers);

/* Notes the contents of those with that access, which MPI will not change until they end. Device
 * memory is left out. */
void kn_buffers_seal(struct kn_list *buffers, enum kn_buffer_access access);

/* Their use ends in the present call. One that has changed since it was sealed is a finding. */
void kn_buffers_end(struct kn_list *buffers);

/* Their use ends with no check. */
void kn_buffers_abandon(struct kn_list *buffers);

/* The same, and empties the list. */
void kn_buffers_free(struct kn_list *buffers);
