/* Asking Koine's mpiexec to spawn and to keep names. A process that something else has started runs
 * an mpiexec of its own in order to spawn, which adopts it. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "wireup/pmi/message.h"

/* Fails with MPI_ERR_SPAWN unless there is an mpiexec to ask, now or already. */
int kn_mpiexec_require(void);
/* Whether mpiexec started this process. */
bool kn_mpiexec_is_launcher(void);

struct kn_mpiexec_reply {
    /* Its fields point into `line`. */
    struct kn_pmi_message message;
    char line[4 * MPI_MAX_PORT_NAME];
};

/* A request is written to `text`, and then asked. */
struct kn_mpiexec_request {
    FILE *text;
    char *bytes;
    size_t length;
};

void kn_mpiexec_begin(struct kn_mpiexec_request *request);
int kn_mpiexec_ask(struct kn_mpiexec_request *request, struct kn_mpiexec_reply *reply);
/* Both steps, for a request that needs no escapes. */
KN_PRINTF(2) int kn_mpiexec_ask_line(struct kn_mpiexec_reply *reply, const char *format, ...);

/* Tells an mpiexec of this process's own that the process has finalized. */
void kn_mpiexec_finalize(void);
