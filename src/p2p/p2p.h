/* Sending and receiving, for the layers above. */
#pragma once

#include "p2p/request.h"

/* The envelope's rank may be MPI_PROC_NULL. Its tag may be any int; in a receive, MPI_ANY_TAG and
 * MPI_ANY_SOURCE are wildcards. A status may be NULL. */
int kn_transmit(const struct kn_envelope *to, const struct kn_data *data);
int kn_receive(const struct kn_envelope *from, const struct kn_data *data,
               struct kn_status *status);
int kn_exchange(const struct kn_envelope *to, const struct kn_data *outgoing,
                const struct kn_envelope *from, const struct kn_data *incoming,
                struct kn_status *status);

/* Sends at once, if that needs no waiting; else does nothing and returns false. */
bool kn_try_transmit(const struct kn_envelope *to, const struct kn_data *data);

/* The request retains the communicator and the datatype. */
struct kn_request *kn_post_send(const struct kn_envelope *to, const struct kn_data *data,
                                enum kn_send_mode mode);
/* The same for a caller that will wait for it before it returns. */
struct kn_request *kn_post_awaited_send(const struct kn_envelope *to, const struct kn_data *data,
                                        enum kn_send_mode mode);
struct kn_request *kn_post_receive(const struct kn_envelope *from, const struct kn_data *data);

bool kn_request_is_send(const struct kn_request *request);
bool kn_request_is_receive(const struct kn_request *request);

/* Whether a message that matches is waiting. Makes no progress. */
bool kn_peek(const struct kn_envelope *from, struct kn_status *status);
/* Until there is one, as MPI_Probe does. */
int kn_await_message(const struct kn_envelope *from, struct kn_status *status);
