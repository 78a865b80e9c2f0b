/* The point-to-point protocol. A short message travels at once. A long or synchronous one is
 * offered, accepted when a receive matches it, and then sent. Where the offer pledges the
 * sender's memory, the receiver reads that, and then accepts no bytes. A token is a request's
 * handle. */
#pragma once

#include "object/front_end.h"
#include "p2p/request.h"

enum kn_packet_kind {
    /* An envelope, and the message. */
    KN_PACKET_EAGER,
    /* An envelope, the send's token, and a struct kn_rts. */
    KN_PACKET_RTS,
    /* The same for a message that only flow control kept from travelling at once. Its receiver may
     * accept it before a receive matches. */
    KN_PACKET_THROTTLED_RTS,
    /* The send's token, and a struct kn_cts. */
    KN_PACKET_CTS,
    /* The receive's token, and the bytes that it accepted. */
    KN_PACKET_DATA,
    /* The header of an offer that the sender wants back. */
    KN_PACKET_CANCEL,
    /* The token of a send whose offer was still unmatched, and is now gone. */
    KN_PACKET_CANCELLED,
    /* Flow control: offer every message from now on; or no longer. */
    KN_PACKET_THROTTLE,
    KN_PACKET_RESUME,
    /* For the watcher. */
    KN_PACKET_SURVEY,
    /* This kind and those above it go to kn_one_sided_handlers. Keep it last. */
    KN_PACKET_ONE_SIDED,
};

/* Like kn_packet_arrived() and kn_packet_arriving(). The first window sets them. */
extern struct kn_packet_handlers {
    void (*arrived)(struct kn_peer *peer, const struct kn_header *header, const void *payload);
    struct kn_destination *(*arriving)(struct kn_peer *peer, const struct kn_header *header);
} kn_one_sided_handlers;

struct kn_rts {
    uint64_t bytes;
};

struct kn_cts {
    uint64_t bytes;
    uint32_t token;
};

KN_INLINE enum kn_packet_kind kn_header_kind(const struct kn_header *header)
{
    return header->length_and_kind & 0xff;
}

/* In the collective subcontext, a tag with the first bit holds its call's number in the others. */
enum { KN_TAG_IS_NUMBERED = 1 << 30, KN_TAG_NUMBER_SHIFT = 14 };
enum { KN_TAG_NUMBER = KN_TAG_IS_NUMBERED - (1 << KN_TAG_NUMBER_SHIFT) };

/* What this process matches of a tag. Where ranks may leave out calls, the number is ignored. The
 * receiver does that, since the sender may have another ABI. */
KN_INLINE int kn_matched_tag(enum kn_subcontext subcontext, int tag)
{
    return kn_unlikely(subcontext == KN_SUBCONTEXT_COLLECTIVE) && kn_front_end.has_lax_counts &&
                   tag & KN_TAG_IS_NUMBERED
               ? tag & ~KN_TAG_NUMBER
               : tag;
}

KN_INLINE int kn_header_tag(const struct kn_header *header)
{
    return kn_matched_tag(header->context % KN_SUBCONTEXTS, header->tag);
}

KN_INLINE struct kn_header kn_header_of(enum kn_packet_kind kind, uint32_t token, size_t length)
{
    return (struct kn_header){.token = token, .length_and_kind = length << 8 | kind};
}

KN_INLINE uint64_t kn_envelope_context(const struct kn_envelope *envelope)
{
    return envelope->comm->context_id + envelope->subcontext;
}

KN_INLINE struct kn_request *kn_request_of_token(uint32_t token)
{
    return (struct kn_request *)kn_handles.objects[token];
}

/* The sender's handlers, in send.c. */
void kn_send_accepted(struct kn_peer *peer, uint32_t token, struct kn_cts acceptance);
void kn_send_withdrawn(struct kn_peer *peer, uint32_t token);
