/* What a TCP port reads: the hello of an initiator that has no key, and the packets on a
 * connection.
 *
 * The input is a stream, but for its first byte, which sets the pieces in which it arrives. No
 * stream may become a connection. As packets, it must give what a reading of it in one piece gives.
 */
#include <assert.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "transport/contact.h"
#include "transport/tcp/handshake.h"

struct kn_job kn_job = {.size = 2, .id = 1, .key = {1, 2, 3}};
static struct kn_endpoint endpoint;
_Thread_local struct kn_thread kn_thread = {.lock = &endpoint.lock};

static struct {
    const uint8_t *next, *end;
} unread;

static struct kn_destination destination;
static const uint8_t *expected_payload;
static struct kn_tcp tcp;
static bool has_ended;

static size_t unread_bytes(void)
{
    return unread.end - unread.next;
}

/* The next packet's header, if all of that is there. */
static bool peek(struct kn_header *header)
{
    for (; unread_bytes() >= sizeof *header; unread.next += sizeof *header) {
        memcpy(header, unread.next, sizeof *header);
        if (!(header->framing & KN_TCP_CLOSE))
            return true;
    }
    return false;
}

static const uint8_t *expect(const struct kn_header *header)
{
    struct kn_header due;
    assert(!expected_payload && peek(&due) && memcmp(&due, header, sizeof due) == 0);
    unread.next += sizeof due;
    const uint8_t *payload = unread.next;
    unread.next += KN_MIN(kn_header_length(header), unread_bytes());
    return payload;
}

void kn_packet_arrived(struct kn_peer *peer, const struct kn_header *header, const void *payload)
{
    assert(memcmp(expect(header), payload, kn_header_length(header)) == 0);
}

static void check_destination(struct kn_destination *filled)
{
    assert(memcmp(expected_payload, destination.data.base, destination.data.bytes) == 0);
    expected_payload = NULL;
}

/* The token sets the destination's size, which may be too short, as for a truncated message. */
static struct kn_destination *start_filling(const struct kn_header *header)
{
    expected_payload = expect(header);
    size_t room = KN_MIN(kn_header_length(header), (size_t)(uint16_t)header->token);
    free(destination.data.base);
    destination =
        (struct kn_destination){kn_data_bytes(kn_allocate(1, room), room), check_destination};
    return &destination;
}

struct kn_destination *kn_packet_arriving(struct kn_peer *peer, const struct kn_header *header)
{
    assert(kn_header_length(header) > KN_SMALL_PAYLOAD);
    return start_filling(header);
}

/* An offer's bytes are checked like a packet's. */
struct kn_destination *kn_tcp_offer_arriving(struct kn_tcp_connection *conn, size_t bytes)
{
    struct kn_header header;
    assert(peek(&header) && header.framing & KN_TCP_OFFER && kn_header_length(&header) == bytes);
    return start_filling(&header);
}

void kn_contact_tcp_has_news(const struct kn_peer *monitor)
{
}

void kn_tcp_connection_end(struct kn_tcp_connection *conn, int error)
{
    has_ended = true;
}

static void end_handshake(struct kn_tcp_handshake *handshake, int error)
{
    assert(error);
    has_ended = true;
}

struct kn_identity kn_identity_of(int proc)
{
    return (struct kn_identity){kn_job.id, proc};
}

void kn_foreign_key(uint8_t key[KN_KEY_BYTES])
{
    memset(key, 7, KN_KEY_BYTES);
}

/* Only an initiator with the key gets as far as these, and no destination here has a type. */
#define UNREACHABLE(declaration)                                                                   \
    declaration                                                                                    \
    {                                                                                              \
        abort();                                                                                   \
    }
UNREACHABLE(void kn_tcp_carry_packets(struct kn_tcp_connection *conn))
UNREACHABLE(int kn_proc_of(struct kn_identity identity))
UNREACHABLE(struct kn_tcp_connection *kn_tcp_connection_to(struct kn_tcp *state, int proc))
UNREACHABLE(const struct kn_proc_address *kn_proc_address_of(int proc))
UNREACHABLE(void kn_tcp_connection_open(struct kn_tcp_connection *conn, int fd, const char *host))
UNREACHABLE(void kn_data_scatter(const struct kn_data *data, size_t at, const void *from, size_t n))

static void feed(struct kn_tcp_socket *socket, int fd, const uint8_t *data, size_t size)
{
    size_t step = 1 + size / 16 + (size_t)data[0] * data[0] / 16;
    has_ended = false;
    for (size_t at = 1; at < size && !has_ended; at += step) {
        send(fd, data + at, KN_MIN(step, size - at), MSG_NOSIGNAL);
        socket->on_ready(socket);
    }
    shutdown(fd, SHUT_WR);
    while (!has_ended)
        socket->on_ready(socket);
}

static void read_as_hello(const uint8_t *data, size_t size, const int ends[2])
{
    struct kn_tcp_handshake handshake = {.on_end = end_handshake};
    kn_tcp_handshake_accept(&handshake, &tcp, ends[1]);
    feed(&handshake.socket, ends[0], data, size);
    assert(kn_tcp_handshake_is_anonymous(&handshake) && recv(ends[0], &(char){0}, 1, 0) <= 0);
}

static bool receive(struct kn_tcp_socket *socket)
{
    return kn_tcp_receive(KN_CONTAINER(socket, struct kn_tcp_connection, socket));
}

static void read_as_packets(const uint8_t *data, size_t size, const int ends[2])
{
    static const struct kn_transport transport;
    struct kn_tcp_connection conn = {.socket = {.tcp = &tcp, .fd = ends[1], .on_ready = receive},
                                     .peer = &(struct kn_peer){.transport = &transport}};
    unread.next = data + 1;
    unread.end = data + size;
    expected_payload = NULL;
    feed(&conn.socket, ends[0], data, size);
    close(ends[1]);
    struct kn_header left;
    assert(!peek(&left) || kn_header_length(&left) > unread_bytes() - sizeof left);
    assert(!expected_payload || conn.length > (size_t)(unread.end - expected_payload));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!tcp.send_buffer)
        kn_tcp_init(&tcp);
    for (int i = 0, ends[2]; i < 2 && size; i++) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
            abort();
        (i ? read_as_packets : read_as_hello)(data, size, ends);
        close(ends[0]);
    }
    return 0;
}
