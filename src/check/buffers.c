#include "check/buffers.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "check/checksum.h"
#include "check/intervals.h"
#include "check/memory/memory.h"
#include "check/mutex.h"
#include "check/runs.h"
#include "check/tools.h"
#include "gpu/data.h"

/* Or all columns of a matrix would be compared with each other. */
enum { MOST_COMPARISONS = 64 };

struct buffer {
    struct kn_link link;
    struct kn_side side;
    const char *name;
    enum kn_buffer_access access;
    /* Its type is retained. */
    struct kn_data data;
    bool is_on_gpu, is_in_use, is_sealed;
    uint64_t checksum;
    struct kn_memory_watch watch;
    struct kn_tool_buffer for_tools;

    /* While it is in use, the mutex guards these. */
    struct kn_interval span;
    struct kn_runs runs;
    bool has_runs;
    int comparisons;
    /* Another operation may change it, which has been reported. */
    bool has_overlap;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* By access. */
static struct kn_interval *in_use[2];

#define FOR_EACH_BUFFER(each, list)                                                                \
    for (struct buffer *each = (struct buffer *)(list)->first; each;                               \
         each = (struct buffer *)each->link.next)

static const struct kn_runs *runs_of(struct buffer *buffer)
{
    if (!buffer->has_runs)
        buffer->runs = kn_runs_of(&buffer->data);
    buffer->has_runs = true;
    return &buffer->runs;
}

/* Data with gaps may interleave. It also ends a search that has made too many comparisons. */
static bool shares_bytes(struct kn_interval *member, struct kn_interval *with)
{
    struct buffer *a = KN_CONTAINER(member, struct buffer, span);
    struct buffer *b = KN_CONTAINER(with, struct buffer, span);
    return (!a->data.type && !b->data.type) || ++b->comparisons > MOST_COMPARISONS ||
           kn_runs_intersect(runs_of(a), runs_of(b));
}

/* With the mutex: one that it must not overlap, and does. */
static struct buffer *find_overlap(struct buffer *buffer)
{
    struct kn_interval *span = &buffer->span;
    buffer->comparisons = 0;
    struct kn_interval *found = kn_intervals_find(in_use[KN_BUFFER_WRITTEN], span, shares_bytes);
    if (!found && buffer->access == KN_BUFFER_WRITTEN)
        found = kn_intervals_find(in_use[KN_BUFFER_READ], span, shares_bytes);
    if (!found || buffer->comparisons > MOST_COMPARISONS)
        return NULL;
    struct buffer *other = KN_CONTAINER(found, struct buffer, span);
    buffer->has_overlap = other->has_overlap = true;
    return other;
}

struct kn_buffer_use kn_buffers_find(const void *address, size_t bytes,
                                     enum kn_buffer_access access)
{
    struct buffer buffer = {
        .access = access,
        .data = kn_data_bytes(address, bytes),
        .span = {.start = (uintptr_t)address, .end = (uintptr_t)address + bytes}};
    KN_HOLD_MUTEX(&mutex);
    const struct buffer *other = find_overlap(&buffer);
    free(buffer.runs.items);
    return other ? (struct kn_buffer_use){other->side, other->name} : (struct kn_buffer_use){0};
}

/* Returns a copy of a buffer that it must not overlap, and does; or one with no name. */
static struct buffer add(struct buffer *buffer)
{
    KN_HOLD_MUTEX(&mutex);
    buffer->has_overlap = false;
    const struct buffer *other = find_overlap(buffer);
    kn_intervals_add(&in_use[buffer->access], &buffer->span);
    buffer->is_in_use = true;
    if (!other)
        return (struct buffer){0};
    return (struct buffer){.side = other->side, .name = other->name, .access = other->access};
}

static void start(struct buffer *buffer, const struct kn_list *of_same_call)
{
    kn_tool_buffer_begin(&buffer->for_tools);
    /* A user's operation or conversion may reduce or pack the buffers of the call that runs it. */
    if (!kn_checks(KN_FINDING_IN_USE) || (kn_thread.pauses && !kn_held_lock()))
        return;
    const struct buffer other = add(buffer);
    if (!other.name)
        return;
    FOR_EACH_BUFFER (earlier, of_same_call) {
        if (earlier != buffer && earlier->is_in_use && earlier->has_overlap &&
            earlier->name == other.name && earlier->side.site == other.side.site) {
            kn_finding(KN_FINDING_IN_USE, buffer->side, KN_NO_SIDE, "%s of %s overlaps %s%s",
                       buffer->name, buffer->side.call,
                       other.name == buffer->name ? "itself" : "its ",
                       other.name == buffer->name ? "" : other.name);
            return;
        }
    }
    kn_finding(KN_FINDING_IN_USE, other.side, buffer->side,
               "%s of %s overlaps %s of an unfinished %s, which %s it", buffer->name,
               buffer->side.call, other.name, other.side.call,
               other.access == KN_BUFFER_READ ? "reads" : "writes");
}

static bool names_a_byte_twice(struct buffer *buffer, MPI_Count count)
{
    const struct kn_type *type = buffer->data.type;
    if (!type || (kn_piece_reach(type->compiled.element) &&
                  (count == 1 || type->extent >= type->true_extent)))
        return false;
    return runs_of(buffer)->has_overlap;
}

static bool is_on_gpu(struct kn_data data)
{
    if (!kn_gpu_is_loaded())
        return false;
    if (kn_data_classify(&data) != MPI_SUCCESS)
        return true;
    const bool result = kn_data_gpu(&data);
    kn_data_release_gpu_type(&data);
    return result;
}

void kn_buffers_add(struct kn_checked_call *call, const char *name, const void *address,
                    MPI_Count count, struct kn_type *type, enum kn_buffer_access access)
{
    if (!type || !count || !type->size || !(kn_checked_kinds || kn_memory_tools))
        return;
    const bool is_in_device = is_on_gpu(kn_data_of(address, count, type));
    if (!is_in_device && kn_checked_kinds)
        kn_check_memory(call->side, name, address, count, type);
    if (!kn_checks(KN_FINDING_IN_USE) && !kn_memory_tools)
        return;
    struct buffer *buffer = KN_NEW(struct buffer);
    *buffer = (struct buffer){.side = call->side,
                              .name = name,
                              .access = access,
                              .data = kn_data_of(address, count, type)};
    kn_retain(buffer->data.type);
    buffer->is_on_gpu = is_in_device;
    if (kn_memory_tools && !is_in_device)
        buffer->for_tools =
            (struct kn_tool_buffer){buffer->data, access == KN_BUFFER_WRITTEN, type->basic,
                                    .return_address = call->return_address};
    kn_tool_buffer_check(&buffer->for_tools);
    MPI_Count low;
    const size_t bytes = kn_type_span(type, count, &low);
    buffer->span.start = (uintptr_t)address + (uintptr_t)low;
    buffer->span.end = buffer->span.start + bytes;
    if (access == KN_BUFFER_WRITTEN && kn_checks(KN_FINDING_IN_USE) &&
        names_a_byte_twice(buffer, count))
        kn_finding(KN_FINDING_IN_USE, call->side, KN_NO_SIDE,
                   "%s of %s is written through a datatype whose entries overlap", name,
                   call->side.call);
    kn_list_append(&call->buffers, &buffer->link);
    if (!call->is_persistent)
        start(buffer, &call->buffers);
}

void kn_check_range(const struct kn_checked_call *call, const char *name, const void *base,
                    MPI_Count bytes)
{
    /* No program has memory below this. */
    enum { LOWEST_ADDRESS = 64 << 10 };
    /* Runtimes for one-sided languages make windows of all memory, or of all static data. */
    Dl_info object;
    const bool is_segment = (uintptr_t)base % (uintptr_t)getpagesize() == 0 &&
                            (base ? dladdr(base, &object) : bytes > LOWEST_ADDRESS);
    if (bytes > 0 && !is_segment && !is_on_gpu(kn_data_bytes(base, (size_t)bytes)))
        kn_check_memory(call->side, name, base, bytes, kn_type_named(MPI_BYTE));
}

void kn_buffers_start(struct kn_list *buffers)
{
    FOR_EACH_BUFFER (buffer, buffers) {
        kn_tool_buffer_check(&buffer->for_tools);
        start(buffer, buffers);
    }
}

void kn_buffers_return(struct kn_list *buffers)
{
    FOR_EACH_BUFFER (buffer, buffers)
        kn_tool_buffer_return(&buffer->for_tools);
}

void kn_buffers_mark_defined(struct kn_list *buffers)
{
    FOR_EACH_BUFFER (buffer, buffers)
        kn_tool_buffer_mark_defined(&buffer->for_tools);
}

void kn_buffers_watch(struct kn_list *buffers)
{
    FOR_EACH_BUFFER (buffer, buffers) {
        kn_tool_buffer_leave_pending(&buffer->for_tools);
        if (buffer->is_in_use)
            kn_memory_watch_begin(&buffer->watch, (const void *)buffer->span.start);
    }
}

/* A long buffer that has been freed is unmapped, and a count may reach past a receive's memory. */
static bool is_mapped(const struct buffer *buffer)
{
    const uintptr_t page = (uintptr_t)getpagesize();
    const uintptr_t first = buffer->span.start / page, last = (buffer->span.end - 1) / page;
    unsigned char residence;
    return first == last || (mincore((void *)(first * page), 1, &residence) == 0 &&
                             mincore((void *)(last * page), 1, &residence) == 0);
}

void kn_buffers_seal(struct kn_list *buffers, enum kn_buffer_access access)
{
    FOR_EACH_BUFFER (buffer, buffers) {
        if (buffer->access != access || !buffer->is_in_use)
            continue;
        buffer->is_sealed = !buffer->is_on_gpu && is_mapped(buffer);
        if (buffer->is_sealed)
            buffer->checksum = kn_checksum_of(&buffer->data);
    }
}

/* Returns whether it is sealed, and no other operation can have changed it. */
static bool withdraw(struct buffer *buffer)
{
    kn_memory_watch_end(&buffer->watch);
    kn_tool_buffer_end(&buffer->for_tools);
    KN_HOLD_MUTEX(&mutex);
    if (buffer->is_in_use)
        kn_intervals_remove(&in_use[buffer->access], &buffer->span);
    const bool was_sealed = buffer->is_sealed;
    buffer->is_in_use = buffer->is_sealed = false;
    return was_sealed && !buffer->has_overlap;
}

void kn_buffers_end(struct kn_list *buffers)
{
    FOR_EACH_BUFFER (buffer, buffers) {
        kn_tool_buffer_check(&buffer->for_tools);
        char how[KN_HOW_BYTES];
        const bool is_gone = kn_memory_is_gone(&buffer->watch, how);
        if (is_gone)
            kn_finding(KN_FINDING_IN_USE, buffer->side, kn_side_here(),
                       "%s of %s %s before %s completed the operation", buffer->name,
                       buffer->side.call, how, kn_call);
        if (!withdraw(buffer) || is_gone)
            continue;
        const bool is_there = is_mapped(buffer);
        if (!is_there || kn_checksum_of(&buffer->data) != buffer->checksum)
            kn_finding(KN_FINDING_IN_USE, buffer->side, kn_side_here(),
                       "%s of %s was %s before %s completed the operation", buffer->name,
                       buffer->side.call, is_there ? "changed" : "freed", kn_call);
    }
}

void kn_buffers_abandon(struct kn_list *buffers)
{
    FOR_EACH_BUFFER (buffer, buffers)
        withdraw(buffer);
}

void kn_buffers_free(struct kn_list *buffers)
{
    kn_buffers_abandon(buffers);
    KN_LIST_FOR_EACH (link, buffers) {
        struct buffer *buffer = KN_CONTAINER(link, struct buffer, link);
        kn_release(buffer->data.type);
        free(buffer->runs.items);
        free(buffer);
    }
    *buffers = (struct kn_list){0};
}
