#include "rma/memory_tools.h"

#include <dlfcn.h>

#include "base/memory_tools.h"
#include "transport/fabric/remote.h"

bool kn_win_check_addresses(const struct kn_win *win, const void *base, size_t bytes)
{
    if (!kn_runs_under(KN_ADDRESS_TOOLS) || !base || !bytes || win->has_gpu_memory)
        return false;
    if (kn_tools_are_addressable(base, bytes))
        return true;
    /* Runtimes for one-sided languages expose all static data, with the sanitizer's gaps. */
    if (!dladdr(base, &(Dl_info){0}))
        kn_tools_check_addresses(base, bytes, true);
    return false;
}

void kn_win_tell_tools(const struct kn_win *win, bool is_new)
{
    const size_t bytes = (size_t)win->bounds.size;
    /* One byte shows whether it has been freed. */
    if (kn_win_check_addresses(win, win->base, is_new ? bytes : KN_MIN(bytes, 1)) &&
        (win->mapping || win->flavor == MPI_WIN_FLAVOR_SHARED || kn_fabric_any_is_open()))
        kn_tools_mark_defined(win->base, bytes);
}
