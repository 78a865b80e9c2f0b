/* Tells Memcheck and the sanitizers what each call does with its buffers. They report a fault
 * themselves, with the program's call in the stack, whichever thread or device moves the data. */
#pragma once

#include "base/memory_tools.h"
#include "datatype/data.h"

struct kn_tool_buffer {
    /* In host memory. It has no bytes if there is no tool to tell. */
    struct kn_data data;
    bool is_written;
    /* The predefined type of all its elements, or NULL. */
    const struct kn_type *basic;
    /* Of the call that gave it. */
    void *return_address;
    /* A fault is reported once. */
    bool is_reported;
    bool was_pending;
};

/* All of it must be allocated. This holds from the call that gives it until its use ends. */
void kn_tool_buffer_check(struct kn_tool_buffer *buffer);

/* The present call uses it. */
void kn_tool_buffer_begin(struct kn_tool_buffer *buffer);

/* Its use goes on after the call has returned, until kn_tool_buffer_end(). */
void kn_tool_buffer_leave_pending(struct kn_tool_buffer *buffer);
void kn_tool_buffer_end(struct kn_tool_buffer *buffer);

/* A blocking call that has used it is about to return. */
void kn_tool_buffer_return(struct kn_tool_buffer *buffer);

/* Another process or a NIC is the source of its values. */
void kn_tool_buffer_mark_defined(struct kn_tool_buffer *buffer);
