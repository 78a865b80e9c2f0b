/* What the checker keeps of a call that sends, receives or does both, until that is complete. */
#pragma once

#include "check/messages.h"

/* A buffer with no name is not checked. */
void kn_check_add_send(struct kn_checked_call *call, enum kn_outgoing_mode mode, const char *name,
                       const void *buf, MPI_Count count, struct kn_type *type,
                       const struct kn_envelope *to);
void kn_check_add_receive(struct kn_checked_call *call, const char *name, void *buf,
                          MPI_Count count, struct kn_type *type, const struct kn_envelope *from);

/* For the receive of a message that a probe has matched. It takes the announcement over. */
void kn_check_set_announcement(struct kn_checked_call *call, struct kn_announcement *announcement);

/* Just before the core function. */
void kn_check_begin_transfer(struct kn_checked_call *call);

/* After that of a blocking call, whose result it returns. `status` is NULL for a send. */
int kn_check_finish_transfer(struct kn_checked_call *call, int rc, const struct kn_status *status);
