/* Buffered reading and writing of pipes, sockets and terminals, driven by the event loop. */
#pragma once

#include "control/bytes.h"
#include "control/loop.h"

struct kn_reader {
    struct kn_watch watch;
    struct kn_bytes bytes;
    bool open;
    /* Called when bytes were added, and once more, with `open` false, at the end of the stream. */
    void (*received)(struct kn_reader *);
};

/* Takes `fd` over. */
void kn_reader_open(struct kn_reader *reader, int fd, void (*received)(struct kn_reader *));

/* Reads what is there now, whether or not the loop is congested. */
void kn_reader_drain(struct kn_reader *reader);

/* Ends the stream early. */
void kn_reader_close(struct kn_reader *reader);

struct kn_writer {
    int fd; /* nonblocking, and closed by its owner; -1 drops what is written */
    struct kn_bytes bytes;
    bool broken;                            /* nobody reads any more */
    void (*progressed)(struct kn_writer *); /* optional; called after each attempt to write */
    struct kn_watch watch;
};

/* Writes what fits of writer->bytes now, and the rest later. Drops it if nobody reads any more. */
void kn_writer_flush(struct kn_writer *writer);

/* Drops what waits, and sets writer->fd to -1 without closing it. */
void kn_writer_detach(struct kn_writer *writer);

int kn_make_nonblocking(int fd);
