/* What Memcheck and AddressSanitizer are told of a window. */
#pragma once

#include "rma/window.h"

/* Has the tool report it if those bytes of a window are not allocated. Returns whether a tool has
 * found that they are. */
bool kn_win_check_addresses(const struct kn_win *win, const void *base, size_t bytes);

/* As a window is made or freed, or an epoch begins: this rank's part must be allocated. Where
 * others can write it unseen, Memcheck takes it as defined. */
void kn_win_tell_tools(const struct kn_win *win, bool is_new);
