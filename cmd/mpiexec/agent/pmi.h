/* The PMI-1 wire protocol, served to each rank on a socket. Requests may be sent ahead. */
#pragma once

#include "agent/state.h"

/* Stores the keys that a world has from the start. */
void kn_pmi_preset(struct kn_local_world *local);

/* Takes `fd` over. */
void kn_pmi_serve(struct kn_rank *rank, int fd);

/* The same for a second socket, unless another process is that rank now. */
bool kn_pmi_attach(struct kn_rank *rank, int fd);

/* Serves the requests that are there now. */
void kn_pmi_drain(struct kn_rank *rank);
void kn_pmi_close(struct kn_rank *rank);

/* The barriers no longer wait for this rank, which has died. */
void kn_pmi_excuse(struct kn_rank *rank);

/* Lets the ranks out of the barrier, after storing what the whole world put. */
void kn_pmi_release(struct kn_local_world *local, struct kn_view puts);

/* Passes on the launcher's answer to a request. */
void kn_pmi_answer(struct kn_rank *rank, struct kn_view answer);

/* Lets the ranks go on that are held in MPI_Init, and holds no more. */
void kn_pmi_resume(struct kn_local_world *local);
