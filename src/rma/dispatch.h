/* Hands each packet of wire.h to the code that deals with it. */
#pragma once

#include "rma/window.h"

/* Makes this process take those packets. */
void kn_wire_listen(void);

/* For a failed window: whether a payload is still arriving straight in the program's memory. */
bool kn_wire_is_receiving(const struct kn_win *win);
