/* First contact. A NIC may be up and carry nothing, so two processes prove a fabric's path with a
 * greeting before their packets take it. If that fails they agree, over TCP, on the next fabric,
 * and in the end on TCP itself. A process of another job, whose fabric addresses are not published,
 * is asked for them in the same way.
 *
 * Endpoint 0 decides for a pair, and the other endpoints follow. Until then the peer
 * `is_unsettled`, and its packets wait in its backlog. All of this runs with the peer's endpoint
 * held. */
#pragma once

#include "transport/transport.h"

/* `expected` is the transport that the capabilities give. */
bool kn_contact_is_needed(int proc, const struct kn_transport *expected);
/* For a new peer, in place of that transport's connect(). */
void kn_contact_start(struct kn_peer *peer);

/* Whether a packet to an unsettled peer is to be copied, so that its sender need not wait. */
bool kn_contact_buffers(struct kn_peer *peer, const struct kn_header *header);

/* A transport calls this once its path is proved, which any packet from the peer shows. It has no
 * effect on a peer that is settled. */
void kn_contact_settle(struct kn_peer *peer, const struct kn_transport *transport);

/* The layer above defines this, to wake whoever waits for it. */
void kn_peer_has_settled(struct kn_peer *peer);

/* For an error of the library. True if that is no failure of the peer, or not yet. */
bool kn_contact_path_failed(int proc, const struct kn_transport *transport, const char *text);

/* TCP calls the rest. An offer that has arrived is valid during the call. */
void kn_contact_offer_arrived(int proc, const void *offer, size_t bytes);
/* The connection has opened, or its peer has closed it. */
void kn_contact_tcp_has_news(const struct kn_peer *monitor);
/* The connection has failed. Settles the peer: on TCP, which then reports the failure, unless
 * `may_be_firewall` and a fabric may yet answer. */
void kn_contact_tcp_failed(struct kn_peer *peer, bool may_be_firewall);
/* Ends the job, for a packet from a peer that is settled on another transport. */
KN_COLD _Noreturn void kn_contact_disagrees(int proc);
/* On endpoint 0. Returns when it must next be called. */
int64_t kn_contacts_check(int64_t now);
