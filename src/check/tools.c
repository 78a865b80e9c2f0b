#include "check/tools.h"

#include <float.h>

#include "base/thread_sanitizer.h"

static void walk(struct kn_tool_buffer *buffer, kn_run_visitor *visit)
{
    if (buffer->data.bytes)
        kn_data_walk(&buffer->data, 0, buffer->data.bytes, visit, buffer);
}

static int find_bad_run(void *found, uintptr_t address, size_t bytes)
{
    *(struct kn_data *)found = kn_data_bytes((void *)address, bytes);
    return kn_tools_are_addressable((void *)address, bytes) ? MPI_SUCCESS : MPI_ERR_BUFFER;
}

/* The report comes from outside the walk, since Valgrind shows only twelve frames. */
void kn_tool_buffer_check(struct kn_tool_buffer *buffer)
{
    struct kn_data run = buffer->data;
    if (!kn_runs_under(KN_ADDRESS_TOOLS) || buffer->is_reported || !run.bytes)
        return;
    if (!run.type || kn_data_walk(&buffer->data, 0, run.bytes, find_bad_run, &run) != MPI_SUCCESS)
        buffer->is_reported = !kn_tools_check_addresses(run.base, run.bytes, buffer->is_written);
}

static int access_run(void *state, uintptr_t address, size_t bytes)
{
    const struct kn_tool_buffer *buffer = state;
    kn_tsan_access((void *)address, bytes, buffer->is_written, buffer->return_address);
    return MPI_SUCCESS;
}

static void access_all(void *buffer)
{
    walk(buffer, access_run);
}

static bool is_watched_for_races(const struct kn_tool_buffer *buffer)
{
    return kn_runs_under(KN_THREAD_SANITIZER) && buffer->data.bytes;
}

/* An x87 number has 10 bytes, and no assignment sets the rest. */
static int define_padding(void *state, uintptr_t address, size_t bytes)
{
    enum { SIGNIFICANT = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double) };
    for (size_t at = 0; at + sizeof(long double) <= bytes; at += sizeof(long double))
        kn_tools_mark_defined((char *)address + at + SIGNIFICANT,
                              sizeof(long double) - SIGNIFICANT);
    return MPI_SUCCESS;
}

void kn_tool_buffer_begin(struct kn_tool_buffer *buffer)
{
    if (kn_runs_under(KN_MEMCHECK) && !buffer->is_reported && buffer->basic &&
        buffer->basic->format == KN_LONG_DOUBLE)
        walk(buffer, define_padding);
    if (!is_watched_for_races(buffer))
        return;
    kn_tsan_show(access_all, buffer, NULL);
    /* The thread that gets the answer to a message may reuse its buffer. */
    kn_tsan_publish();
}

void kn_tool_buffer_leave_pending(struct kn_tool_buffer *buffer)
{
    buffer->was_pending = is_watched_for_races(buffer);
    if (buffer->was_pending)
        kn_tsan_show(access_all, buffer, buffer);
}

void kn_tool_buffer_end(struct kn_tool_buffer *buffer)
{
    if (buffer->was_pending)
        kn_tsan_await(buffer);
}

/* Another thread may have touched it during the wait. */
void kn_tool_buffer_return(struct kn_tool_buffer *buffer)
{
    if (is_watched_for_races(buffer) && buffer->is_written)
        kn_tsan_show(access_all, buffer, NULL);
}

static int define_run(void *state, uintptr_t address, size_t bytes)
{
    kn_tools_mark_defined((void *)address, bytes);
    return MPI_SUCCESS;
}

void kn_tool_buffer_mark_defined(struct kn_tool_buffer *buffer)
{
    if (kn_runs_under(KN_MEMCHECK) && buffer->is_written && !buffer->is_reported)
        walk(buffer, define_run);
}
