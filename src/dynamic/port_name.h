/* A port's name holds all that a client needs, so nothing has to be looked up. It is printable, has
 * no blanks, and fits the 256 bytes that MPICH's ABI allows. */
#pragma once

#include "transport/foreign.h"

struct kn_port_address {
    /* Tells the port from the process's others. */
    uint64_t number;
    struct kn_proc_address proc_address;
};

void kn_port_name_write(const struct kn_port_address *address, char *name);

/* Fails with MPI_ERR_PORT. Blanks around the name, and its letter case, do not matter. */
int kn_port_name_read(const char *name, struct kn_port_address *address);
