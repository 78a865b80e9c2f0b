/* The program's memory in a window has to be there, and to last until it leaves the window. */
#pragma once

#include "check/rma/window.h"

/* In the call that has put it there. */
void kn_window_memory_add(struct kn_checked_win *checked, const struct kn_checked_call *call,
                          const void *base, MPI_Aint size);

/* Before the core frees the window, since an attribute's callback may then free the memory. */
void kn_window_memory_check(struct kn_checked_win *checked, const struct kn_checked_call *call);
void kn_window_memory_forget(struct kn_checked_win *checked);
