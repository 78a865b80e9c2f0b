/* Hands each packet of wire.h to the code that deals with it. */
#pragma once

/* Makes this process take those packets. */
void kn_wire_listen(void);
