/* The packets of the message route: one-sided operations as active messages.
 *
 * An origin gathers its operations on a target as records in a batch. The target carries out each
 * packet as it arrives, so it queues nothing but requests for its lock. It answers in order, so an
 * answer needs no labels. The origin numbers its packets, and an answer says up to which number
 * everything is complete. */
#pragma once

#include "p2p/packet.h"
#include "rma/window.h"
#include "transport/peer.h"

/* A header has the window's id, a token, and a word of 64 bits. */
enum kn_wire_kind {
    /* Token: what follows the records, of enum kn_sync_flag. Word: its number. Payload: records. */
    KN_WIRE_BATCH = KN_PACKET_ONE_SIDED,
    /* Token: the target's datatype. Word: the address. Payload: the data, not copied first. */
    KN_WIRE_PUT,
    /* The same for an accumulation into contiguous memory. The token has the operation above the
     * datatype. */
    KN_WIRE_ACCUMULATE,
    /* Token: an enum kn_wire_lock. Word: its number, which is answered with the grant. */
    KN_WIRE_LOCK,
    /* The origin's request for a shared lock has yielded to writers for long enough. The origin
     * keeps that time, because a target's progress thread sleeps until a packet comes. */
    KN_WIRE_LOCK_OVERDUE,
    /* From a rank of the target's node, which cached locks keep out; see lock_cache.h. */
    KN_WIRE_WRITER_WAITS,
    /* Token: the target's rank. Word: a packet's number. Payload: the next results. */
    KN_WIRE_ANSWER,
    /* The same for the grant of a lock that may be cached; and, with no word, its recall. */
    KN_WIRE_CACHEABLE_GRANT,
    KN_WIRE_LOCK_RECALL,
    /* Token: the target's rank. Word: an address that is not attached; or as payload, how a GPU has
     * failed. The second kind stands in for the next result. */
    KN_WIRE_REFUSAL,
    KN_WIRE_REFUSED_FETCH,

    /* The rest are for fabric/, and their token is the sender's rank. The answer's payload is a
     * struct kn_win_keys. */
    KN_WIRE_KEY_REQUEST,
    KN_WIRE_KEY,
    /* See users.h. */
    KN_WIRE_KEYS_RETURNED,
    /* See grants.c. Word of the first two: whether it is for the NIC, and not the processor. */
    KN_WIRE_PERMISSION_REQUEST,
    KN_WIRE_PERMISSION,
    KN_WIRE_REVOCATION,
    KN_WIRE_GRANT_RETURNED,
    /* See lock_word.h. */
    KN_WIRE_LOCK_RELEASED,
};

enum kn_wire_lock { KN_WIRE_SHARED, KN_WIRE_EXCLUSIVE, KN_WIRE_SHARED_TO_CACHE };

/* What a record asks for, and what follows it in the batch. */
enum kn_opcode {
    /* The data. */
    KN_OPCODE_PUT,
    KN_OPCODE_GET,
    /* A zero-copy get: the answer is read from the window while it is sent. It ends a batch.
     */
    KN_OPCODE_GET_ZCOPY,
    /* The operand, unless the operation is MPI_NO_OP. */
    KN_OPCODE_ACCUMULATE,
    KN_OPCODE_GET_ACCUMULATE,
    /* The operand, and the expected value. */
    KN_OPCODE_COMPARE_AND_SWAP,
    /* A serialised datatype, which the target keeps in the slot that `type` names. */
    KN_OPCODE_DEFINE_TYPE,
};

/* A datatype is 0, the handle of a predefined one, or a slot. With KN_WIRE_LAYOUT it lays out the
 * target buffer; without, the buffer is contiguous and the type that of its elements. */
enum { KN_WIRE_SLOTS = 16, KN_WIRE_FIRST_SLOT = KN_FIRST_USER_HANDLE, KN_WIRE_LAYOUT = 1 << 15 };

enum { KN_WIRE_TYPE_BITS = 16 };

/* So short that with one word of data it fits the smallest packet. */
struct kn_record {
    uint64_t address;
    uint64_t bytes : 48, type : KN_WIRE_TYPE_BITS;
    /* Where in the target buffer's stream the bytes are. `op` is a handle. */
    uint64_t position : 48, opcode : 8, op : 8;
};

KN_INLINE struct kn_header kn_wire_header(enum kn_wire_kind kind, const struct kn_win *win,
                                          uint32_t token, uint64_t word)
{
    struct kn_header header = kn_header_of((enum kn_packet_kind)kind, token, 0);
    header.context = kn_win_id(win);
    header.source = (int32_t)(word >> 32);
    header.tag = (int32_t)word;
    return header;
}

KN_INLINE enum kn_wire_kind kn_wire_kind_of(const struct kn_header *header)
{
    return (enum kn_wire_kind)kn_header_kind(header);
}

KN_INLINE uint64_t kn_wire_word(const struct kn_header *header)
{
    return (uint64_t)(uint32_t)header->source << 32 | (uint32_t)header->tag;
}

/* A payload that is being put together. A zeroed one is empty. */
struct kn_packet_buffer {
    char *bytes;
    size_t length, capacity;
};

/* Packet buffers up to this size are kept for reuse. */
enum { KN_LARGEST_SPARE_PACKET = 256 << 10 };

void kn_packet_buffer_grow(struct kn_packet_buffer *buffer, size_t bytes);
void kn_packet_buffer_discard(struct kn_packet_buffer *buffer);

/* Room for that many more bytes, which is valid until the next call. */
KN_INLINE char *kn_packet_buffer_extend(struct kn_packet_buffer *buffer, size_t bytes)
{
    if (kn_unlikely(buffer->capacity - buffer->length < bytes))
        kn_packet_buffer_grow(buffer, bytes);
    buffer->length += bytes;
    return buffer->bytes + buffer->length - bytes;
}

/* Called when a packet has left the backlog, with the memory that it took there. */
struct kn_send_completion {
    void (*report)(void *argument, size_t memory);
    void *argument;
};

/* Each sends a packet and sets its length. If it has to wait in the backlog, they return the memory
 * that it takes, and `completion` is called later; else 0. A packet buffer is empty afterwards;
 * other data is not copied. */
size_t kn_wire_send_buffer(struct kn_peer *peer, struct kn_header header,
                           struct kn_packet_buffer *buffer, struct kn_send_completion completion);
size_t kn_wire_send_data(struct kn_peer *peer, struct kn_header header, const struct kn_data *data,
                         struct kn_send_completion completion);

/* Whether any of the window's packets waits in a backlog. It has its receiver make room. */
bool kn_wire_is_sending(const struct kn_win *win);

/* The target's side, in serve.c. The first takes the kinds before KN_WIRE_ANSWER. */
void kn_serve_packet(struct kn_win *win, struct kn_peer *origin, const struct kn_header *header,
                     const void *payload);
/* Where the payload of a KN_WIRE_PUT goes, in a window of host memory; nowhere if it is refused. */
struct kn_data kn_serve_put(struct kn_win *win, struct kn_peer *origin,
                            const struct kn_header *header);
/* It may be called again. */
void kn_serve_stop(struct kn_win *win);

/* The origin's side, in messages.c. */
void kn_answer_arrived(struct kn_target *target, const struct kn_header *header,
                       const char *results);
/* Whether the answer is one result, and if so where it may be written. kn_answer_arrived() then
 * gets no results. */
bool kn_answer_has_place(struct kn_target *target, size_t bytes, struct kn_data *place);
void kn_refusal_arrived(struct kn_target *target, const struct kn_header *header, const char *text);
