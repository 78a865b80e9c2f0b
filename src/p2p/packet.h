/* The kinds of packet. A short message is eager: it travels at once. For the others, see
 * rendezvous.h. */
#pragma once

#include "object/front_end.h"
#include "p2p/request.h"

enum kn_packet_kind {
    /* An envelope, and the message. */
    KN_PACKET_EAGER,
    /* The same with the send's token. */
    KN_PACKET_SYNCHRONOUS,
    /* An envelope, the send's token, and a struct kn_rts. */
    KN_PACKET_RTS,
    /* The same for a message that only flow control kept from being eager. Its receiver may answer
     * before a receive matches. */
    KN_PACKET_THROTTLED_RTS,
    /* The same for one that its receiver would rather read. It answers at once. */
    KN_PACKET_INVITED_RTS,
    /* The send's token; the receive's, and how many bytes it takes. */
    KN_PACKET_CTS,
    /* The receive's token, and those bytes. */
    KN_PACKET_DATA,
    /* The token of a send of which the receiver needs no more. */
    KN_PACKET_FIN,
    /* For device memory; see gpu/gpu.h. A CTS with an offer, or for pieces. */
    KN_PACKET_GPU_CTS,
    /* See gpu/piece.h. */
    KN_PACKET_PIECE,
    KN_PACKET_SHARED_PIECE,
    KN_PACKET_PIECE_RETURN,
    /* The receive's token; and as its tag, whether the sender has failed. */
    KN_PACKET_END,
    /* The header of an RTS that the sender wants back. */
    KN_PACKET_CANCEL,
    /* The token of a send whose RTS was still unmatched, and is now gone. */
    KN_PACKET_CANCELLED,
    /* Flow control: send no eager message from now on; or do so again. */
    KN_PACKET_THROTTLE,
    KN_PACKET_RESUME,
    /* A text for rank 0; see job_warning.h. */
    KN_PACKET_WARNING,
    /* For the report on a stuck job. */
    KN_PACKET_WAVE,
    KN_PACKET_MARKER,
    /* See check/packets.h. */
    KN_PACKET_CHECK,
    /* See fault/. */
    KN_PACKET_AGREEMENT,
    KN_PACKET_REVOKE,
    KN_PACKET_ABORT,
    /* The first of those that windows use. */
    KN_PACKET_ONE_SIDED,
    KN_PACKET_KINDS = KN_PACKET_ONE_SIDED + 20
};

/* As kn_packet_arrived() and kn_packet_arriving(). */
typedef void kn_packet_handler(struct kn_peer *peer, const struct kn_header *header,
                               const void *payload);
typedef struct kn_destination *kn_long_packet_handler(struct kn_peer *peer,
                                                      const struct kn_header *header);

struct kn_packet_handlers {
    kn_packet_handler *arrived;
    /* Optional for a kind whose payload is always small. */
    kn_long_packet_handler *arriving;
};

/* For a layer above, with endpoint 0's lock, before any peer can send those kinds. */
void kn_packets_register(enum kn_packet_kind first, enum kn_packet_kind last,
                         struct kn_packet_handlers handlers);

KN_INLINE enum kn_packet_kind kn_header_kind(const struct kn_header *header)
{
    return header->length_and_kind & 0xff;
}

/* Whether it is an RTS whose message the receiver may fetch before a receive matches. */
KN_INLINE bool kn_header_is_fetchable(const struct kn_header *header)
{
    const enum kn_packet_kind kind = kn_header_kind(header);
    return kind == KN_PACKET_THROTTLED_RTS || kind == KN_PACKET_INVITED_RTS;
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
    return (struct kn_request *)*kn_object_slot(token);
}
