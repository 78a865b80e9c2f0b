#include "check/tools.h"

#include "base/thread_sanitizer.h"

static int check_run(void *state, uintptr_t address, size_t bytes)
{
    const struct kn_tool_buffer *buffer = state;
    return kn_tools_check_addresses((void *)address, bytes, buffer->is_written) ? MPI_SUCCESS
                                                                                : MPI_ERR_BUFFER;
}

/* Valgrind shows only twelve frames, and the program's should be among them. */
static int walk(struct kn_tool_buffer *buffer, kn_run_visitor *visit)
{
    const struct kn_data *data = &buffer->data;
    if (!data->bytes)
        return MPI_SUCCESS;
    return data->type ? kn_data_walk(data, 0, data->bytes, visit, buffer)
                      : visit(buffer, (uintptr_t)data->base, data->bytes);
}

void kn_tool_buffer_check(struct kn_tool_buffer *buffer)
{
    if (kn_runs_under(KN_ADDRESS_TOOLS) && !buffer->is_reported)
        buffer->is_reported = walk(buffer, check_run) != MPI_SUCCESS;
}

static int access_run(void *state, uintptr_t address, size_t bytes)
{
    kn_tsan_access((void *)address, bytes, ((struct kn_tool_buffer *)state)->is_written);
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

void kn_tool_buffer_begin(struct kn_tool_buffer *buffer)
{
    if (!is_watched_for_races(buffer))
        return;
    kn_tsan_show(access_all, buffer, buffer->return_address, NULL);
    /* The thread that gets the answer to a message may reuse its buffer. */
    kn_tsan_publish();
}

void kn_tool_buffer_leave_pending(struct kn_tool_buffer *buffer)
{
    buffer->is_pending = is_watched_for_races(buffer);
    if (buffer->is_pending)
        kn_tsan_show(access_all, buffer, buffer->return_address, buffer);
}

void kn_tool_buffer_end(struct kn_tool_buffer *buffer)
{
    if (buffer->is_pending)
        kn_tsan_await(buffer);
    buffer->is_pending = false;
}

/* Another thread may have touched it during the wait. */
void kn_tool_buffer_return(struct kn_tool_buffer *buffer)
{
    if (is_watched_for_races(buffer) && buffer->is_written)
        kn_tsan_show(access_all, buffer, buffer->return_address, NULL);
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
