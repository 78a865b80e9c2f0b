#include "control/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/die.h"

/* Draining stops at the largest size of a pipe, lest a writer that never pauses prolong it. */
enum { CHUNK_BYTES = 1 << 16, DRAIN_BYTES = 1 << 20 };

int kn_make_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return fd;
}

static size_t read_once(struct kn_reader *reader)
{
    static char chunk[CHUNK_BYTES];
    ssize_t size = read(reader->watch.fd, chunk, sizeof chunk);
    if (size > 0) {
        kn_bytes_append(&reader->bytes, chunk, (size_t)size);
        reader->received(reader);
        return (size_t)size;
    }
    if (size == 0 || errno != EAGAIN)
        kn_reader_close(reader);
    return 0;
}

static void readable(struct kn_watch *watch)
{
    read_once(KN_CONTAINER(watch, struct kn_reader, watch));
}

void kn_reader_open(struct kn_reader *reader, int fd, void (*received)(struct kn_reader *))
{
    reader->watch.fd = kn_make_nonblocking(fd);
    reader->watch.ready = readable;
    reader->received = received;
    reader->open = true;
    if (!kn_monitor_start(&reader->watch))
        kn_die("descriptor %d is not a pipe", fd);
}

void kn_reader_drain(struct kn_reader *reader)
{
    for (size_t total = 0, size = 1; reader->open && size && total <= DRAIN_BYTES; total += size)
        size = read_once(reader);
}

void kn_reader_close(struct kn_reader *reader)
{
    if (!reader->open)
        return;
    reader->open = false;
    kn_monitor_stop(&reader->watch);
    close(reader->watch.fd);
    reader->received(reader);
    kn_bytes_free(&reader->bytes);
}

static void writable(struct kn_watch *watch)
{
    kn_writer_flush(KN_CONTAINER(watch, struct kn_writer, watch));
}

/* The watch has a descriptor of its own, since a reader may be watching the same socket. */
static void await_room(struct kn_writer *writer, bool wanted)
{
    if (wanted && !writer->watch.started) {
        int fd = kn_must(fcntl(writer->fd, F_DUPFD_CLOEXEC, 0), "copy a descriptor");
        writer->watch = (struct kn_watch){.fd = fd, .ready = writable, .for_writing = true};
        kn_monitor_start(&writer->watch);
    } else if (!wanted && writer->watch.started) {
        kn_monitor_stop(&writer->watch);
        close(writer->watch.fd);
    }
}

void kn_writer_flush(struct kn_writer *writer)
{
    if (writer->bytes.size) {
        ssize_t size = write(writer->fd, writer->bytes.data, writer->bytes.size);
        writer->broken = size < 0 && errno != EAGAIN;
        if (size >= 0 || writer->broken)
            kn_bytes_consume(&writer->bytes, size < 0 ? writer->bytes.size : (size_t)size);
    }
    await_room(writer, writer->bytes.size);
    if (writer->progressed)
        writer->progressed(writer);
}

void kn_writer_detach(struct kn_writer *writer)
{
    await_room(writer, false);
    kn_bytes_free(&writer->bytes);
    writer->fd = -1;
}
