#include "check/rma/contents.h"

#include <sys/uio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/memory_tools.h"

/* A window on which the program never asserts MPI_MODE_NOSTORE soon has no more copies made. */
enum { MOST_COPIED = 1 << 20, FIRST_SNAPSHOTS = 16 };

/* Each aligned word has a weight, and the bytes that are not of the piece count as 0. */
uint64_t kn_contents_sum(const struct kn_data *data, size_t offset, size_t bytes, uintptr_t place)
{
    uint32_t words[1024];
    const size_t width = sizeof *words;
    uint64_t sum = 0;
    while (bytes) {
        const size_t before = place % width, taken = KN_MIN(bytes, sizeof words - before);
        const size_t count = KN_DIVIDE_UP(before + taken, width);
        words[0] = words[count - 1] = 0;
        kn_data_read(data, offset, (char *)words + before, taken);
        for (size_t i = 0; i < count; i++)
            sum += words[i] * (2 * (place / width + i) + 1);
        offset += taken;
        place += taken;
        bytes -= taken;
    }
    /* The program may put bytes that it has not set. */
    kn_tools_mark_defined(&sum, sizeof sum);
    return sum;
}

void kn_contents_check_puts(const struct kn_checked_win *checked, const struct kn_heard *heard,
                            struct kn_side closing)
{
    const struct kn_win *win = checked->win;
    for (size_t i = 0; !win->has_gpu_memory && i < heard->active.count; i++) {
        const struct kn_access *put = &heard->active.items[i];
        const struct kn_data there = kn_data_bytes(
            (void *)((uintptr_t)win->base + put->range.start), put->range.end - put->range.start);
        uintptr_t unattached;
        if (!put->has_sum ||
            (checked->is_dynamic && !kn_win_is_attached(win, &there, 0, there.bytes, &unattached)))
            continue;
        if (kn_contents_sum(&there, 0, there.bytes, put->range.start) != put->sum)
            kn_finding(KN_FINDING_CONFLICT, kn_access_side(checked, put), closing,
                       "%s do not hold what %s wrote: they, or its origin_addr, were changed "
                       "before %s completed it",
                       kn_place_text(checked, win->rank, put->range).text, put->function,
                       closing.call);
    }
}

static size_t copied_bytes(const struct kn_checked_win *checked)
{
    return KN_MIN((size_t)checked->win->bounds.size, MOST_COPIED);
}

/* The kernel reads it, since a part need only be readable where it is accessed. NULL if it is not.
 */
static char *copy_part(const struct kn_checked_win *checked)
{
    const size_t bytes = copied_bytes(checked);
    if (!bytes || checked->win->has_gpu_memory || checked->is_aliased)
        return NULL;
    const struct iovec to = {kn_reallocate(NULL, bytes, 1), bytes};
    const struct iovec from = {checked->win->base, bytes};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)bytes)
        return to.iov_base;
    free(to.iov_base);
    return NULL;
}

void kn_contents_forget(struct kn_checked_win *checked)
{
    free(checked->snapshot);
    checked->snapshot = NULL;
}

void kn_contents_remember(struct kn_checked_win *checked, struct kn_side side)
{
    kn_contents_forget(checked);
    if (checked->snapshot_count < FIRST_SNAPSHOTS)
        checked->snapshot_count++;
    else if (!checked->asserts_no_store)
        return;
    checked->snapshot = copy_part(checked);
    checked->snapshot_side = side;
}

void kn_contents_check_no_store(struct kn_checked_win *checked, const struct kn_opening *call,
                                const struct kn_accesses *accesses)
{
    if (!(call->assertion & MPI_MODE_NOSTORE))
        return;
    checked->asserts_no_store = true;
    char *before = checked->snapshot, *now = before ? copy_part(checked) : NULL;
    if (!now)
        return;
    const size_t bytes = copied_bytes(checked);
    for (size_t i = 0; i < accesses->count; i++) {
        const struct kn_range range = accesses->items[i].range;
        if (kn_access_is_update(&accesses->items[i]) && range.start < bytes)
            memcpy(before + range.start, now + range.start, KN_MIN(range.end, bytes) - range.start);
    }
    if (!checked->suspect.since.call && memcmp(before, now, bytes) != 0) {
        checked->suspect = (struct kn_suspected_store){checked->snapshot_side, call->side, 0};
        while (before[checked->suspect.byte] == now[checked->suspect.byte])
            checked->suspect.byte++;
    }
    free(now);
}

void kn_contents_settle(struct kn_checked_win *checked, const struct kn_heard *heard)
{
    const struct kn_suspected_store suspect = checked->suspect;
    checked->suspect = (struct kn_suspected_store){0};
    if (suspect.since.call && !heard->has_unlisted_updates)
        kn_finding(KN_FINDING_EPOCH, suspect.since, suspect.assertion,
                   "MPI_MODE_NOSTORE of %s is false: byte %zu of rank %d's window has been stored "
                   "to since the last %s",
                   suspect.assertion.call, suspect.byte, suspect.since.rank, suspect.since.call);
}
