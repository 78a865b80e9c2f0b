#include "rma/memory_tools.h"

#include "base/memory_tools.h"
#include "transport/fabric/remote.h"

void kn_win_tell_tools(const struct kn_win *win, bool is_new)
{
    const size_t bytes = (size_t)win->bounds.size;
    if (!kn_runs_under(KN_ADDRESS_TOOLS) || !win->base || !bytes || win->has_gpu_memory)
        return;
    /* One byte shows whether it has been freed. */
    if (kn_tools_check_addresses(win->base, is_new ? bytes : 1, true) &&
        (win->mapping || win->flavor == MPI_WIN_FLAVOR_SHARED || kn_fabric_any_is_open()))
        kn_tools_mark_defined(win->base, bytes);
}
