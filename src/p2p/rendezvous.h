/* The rendezvous protocol, for a message that is long or synchronous. The sender sends a request to
 * send (RTS), which is matched like a message. The data then moves in one of three ways:
 *
 * - The receiver answers clear to send (CTS), and the sender sends the data.
 * - RGET: the RTS had a key to the sender's memory, so the receiver's transport reads that.
 * - Single copy: the receiver's CPU reads the sender's memory.
 *
 * With device memory on either side, gpu/gpu.h says what follows the CTS.
 *
 * After a read the receiver, or its transport, sends FIN. A short synchronous message comes whole,
 * and its receiver sends FIN once it has matched; or it drops the data, and takes the rest as an
 * RTS. A token is the handle of a request. */
#pragma once

#include "p2p/packet.h"

struct kn_rts {
    uint64_t bytes;
    /* For a single copy, or 0. A transport's own RTS ends before it. */
    uint64_t address;
};

/* `header` has the envelope, the send's token and the kind. A KN_PACKET_SYNCHRONOUS for which there
 * is no room becomes an RTS. */
void kn_rendezvous_send_rts(struct kn_request *send, struct kn_peer *peer, struct kn_header header);

/* For a KN_PACKET_SYNCHRONOUS that a receive has matched. */
void kn_rendezvous_acknowledge(struct kn_peer *peer, uint32_t token);

struct kn_rts kn_rts_of(const struct kn_header *header, const void *payload);

/* For a receive that has matched an RTS, and whose status has the length to move. */
void kn_rendezvous_answer(struct kn_request *receive, struct kn_peer *peer, uint32_t token,
                          uint64_t address);

struct kn_gpu_export;

/* Two ways to go on from there, for gpu/receive.c. `offer` may be NULL. */
void kn_rendezvous_send_cts(struct kn_request *receive, const struct kn_gpu_export *offer);
void kn_rendezvous_end_read(struct kn_destination *destination);

/* For an RTS that no receive will match. Its send completes with that class, and without one as
 * cancelled. */
void kn_rendezvous_refuse(struct kn_peer *peer, uint32_t token, int class);

kn_packet_handler kn_cts_arrived, kn_gpu_cts_arrived, kn_fin_arrived, kn_cancelled_arrived,
    kn_data_arrived;
kn_long_packet_handler kn_gpu_cts_arriving, kn_data_arriving;

/* Sends the request's buffer as the payload of that packet, and then completes the request. */
void kn_send_payload(struct kn_request *send, struct kn_peer *peer, struct kn_header header);

/* For p2p/failure.c. The first gives the backlog's requests an error, with which they complete as
 * the transport drops them. The second is for a send whose RTS is unanswered. The third leaves
 * alone a matched receive that is in no rendezvous with that peer. */
void kn_fail_pending_sends(struct kn_peer *peer);
void kn_rendezvous_fail_send(struct kn_request *send, struct kn_peer *peer);
void kn_rendezvous_fail_receive(struct kn_request *receive, struct kn_peer *peer);
