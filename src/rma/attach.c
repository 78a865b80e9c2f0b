/* The memory of dynamic windows. */
#include "base/memory.h"
#include "core_api.h"
#include "rma/fault.h"
#include "rma/gpu.h"
#include "rma/memory_tools.h"

static int check_dynamic(const struct kn_win *win)
{
    if (win->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return kn_fail(MPI_ERR_RMA_FLAVOR, "win was not made by MPI_Win_create_dynamic");
    return MPI_SUCCESS;
}

int kn_win_attach(struct kn_win *win, void *base, MPI_Aint size)
{
    KN_TRY(check_dynamic(win));
    if (size < 0)
        return kn_fail(MPI_ERR_SIZE, "size is %ld, but must not be negative", (long)size);
    if (!size) {
        win->empty_attachments++;
        return MPI_SUCCESS;
    }
    KN_TRY(kn_win_note_memory(win, base, (size_t)size));
    kn_win_check_addresses(win, base, (size_t)size);
    struct kn_range *range = KN_NEW(struct kn_range);
    *range = (struct kn_range){(uintptr_t)base, (uintptr_t)base + (size_t)size};
    const struct kn_range *found = kn_ranges_add(&win->attached, range);
    if (found == range)
        return MPI_SUCCESS;
    free(range);
    return kn_fail(MPI_ERR_RMA_ATTACH, "the %ld bytes at %p overlap the %zu attached at %p",
                   (long)size, base, (size_t)(found->end - found->start), (void *)found->start);
}

int kn_win_detach(struct kn_win *win, const void *base)
{
    KN_TRY(check_dynamic(win));
    /* No epoch has ended in a failed window, so data may still be on its way. */
    if (kn_win_notice_failure(win)) {
        kn_win_report_failure(win);
        kn_forget_fault();
    }
    struct kn_range *range = kn_ranges_find(&win->attached, (uintptr_t)base);
    if (range && range->start == (uintptr_t)base) {
        kn_win_check_addresses(win, base, 1);
        kn_ranges_remove(&win->attached, range);
        free(range);
    } else if (win->empty_attachments) {
        win->empty_attachments--;
    } else {
        return kn_fail(MPI_ERR_RMA_ATTACH, "base is %p, where no attached memory begins", base);
    }
    return MPI_SUCCESS;
}

struct search {
    const struct kn_ranges *attached;
    const struct kn_range *last;
    uintptr_t *bad_address;
};

/* A run may go on from one attachment into the next. */
static int check_run(void *state, uintptr_t address, size_t bytes)
{
    struct search *search = state;
    while (bytes) {
        if (!search->last || address < search->last->start || address >= search->last->end)
            search->last = kn_ranges_find(search->attached, address);
        if (!search->last) {
            *search->bad_address = address;
            return MPI_ERR_RMA_RANGE;
        }
        size_t covered = KN_MIN(bytes, search->last->end - address);
        address += covered;
        bytes -= covered;
    }
    return MPI_SUCCESS;
}

bool kn_win_is_attached(const struct kn_win *win, const struct kn_data *data, size_t position,
                        size_t bytes, uintptr_t *bad_address)
{
    struct search search = {&win->attached, NULL, bad_address};
    return kn_data_walk(data, position, bytes, check_run, &search) == MPI_SUCCESS;
}

int kn_fail_unattached(int rank, uintptr_t address)
{
    return kn_fail(MPI_ERR_RMA_RANGE,
                   "an operation reached the address %#lx, which rank %d has not attached",
                   (unsigned long)address, rank);
}
