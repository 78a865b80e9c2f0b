/* Independent I/O with data sieving, a buffer at a time. Runs that lie close together are sieved:
 * the file is read with the gaps between them, and for a write, changed and written back under a
 * lock. Local files are written through a mapping instead. */
#include "io/data_sieving.h"

#include <errno.h>
#include <stdlib.h>

#include "io/mapped_write.h"

/* Fewer runs are written one by one sooner than a mapping is made. */
enum { FEWEST_MAPPED_RUNS = 16 };

struct work {
    struct kn_io *io;
    const struct kn_disk_policy *policy;
    bool ascends;
    /* Whether each step takes its own lock. */
    bool locks;
    struct kn_strided_runs strided_runs;
    /* The sieved range, and the packed form of memory that has gaps. */
    struct buffer {
        char *bytes;
        size_t size;
    } range, packed;
};

/* Returns how many bytes were moved. */
static size_t move_run(struct kn_io *io, bool writing, char *bytes, size_t size, uintptr_t offset)
{
    size_t moved;
    io->error = kn_disk_move(io->disk, writing, bytes, size, offset, &moved);
    return moved;
}

static size_t move_runs(struct work *work, char *stream, size_t bytes)
{
    struct kn_io *io = work->io;
    work->strided_runs.count = 0;
    kn_strided_runs_collect(&work->strided_runs, &io->places, io->position + io->done, bytes);
    size_t done = 0;
    for (size_t i = 0; i < work->strided_runs.count; i++) {
        struct kn_strided_run strided_run = work->strided_runs.items[i];
        for (; strided_run.count--; strided_run.address += strided_run.stride) {
            size_t moved =
                move_run(io, io->writing, stream + done, strided_run.size, strided_run.address);
            done += moved;
            if (moved < strided_run.size)
                return done;
        }
    }
    return done;
}

static bool reserve(struct kn_io *io, struct buffer *buffer, size_t size)
{
    if (size > buffer->size) {
        free(buffer->bytes);
        *buffer = (struct buffer){malloc(size), size};
    }
    if (!buffer->bytes)
        io->error = ENOMEM;
    return buffer->bytes;
}

static size_t sieve(struct work *work, char *stream, size_t bytes, uintptr_t first, size_t span)
{
    struct kn_io *io = work->io;
    if (!reserve(io, &work->range, span))
        return 0;
    char *range = work->range.bytes;
    size_t at = io->position + io->done, moved = move_run(io, false, range, span, first);
    if (io->error)
        return 0;
    struct kn_data image = kn_data_shifted(io->places, (uintptr_t)range - first);
    if (io->writing) {
        memset(range + moved, 0, span - moved);
        kn_data_scatter(&image, at, stream, bytes);
        moved = move_run(io, true, range, span, first);
    }
    bytes = kn_data_below(&io->places, at, bytes, first + moved);
    if (!io->writing)
        kn_data_gather(&image, at, stream, bytes);
    return bytes;
}

static size_t move_ascending(struct work *work, char *stream, size_t bytes, uintptr_t first,
                             size_t span)
{
    struct kn_io *io = work->io;
    if (span == bytes)
        return move_run(io, io->writing, stream, bytes, first);
    size_t at = io->position + io->done, runs = kn_data_count_runs(&io->places, at, bytes);
    if (span / runs >= work->policy->together_below)
        return move_runs(work, stream, bytes);
    if (!io->writing || work->policy->locks)
        return sieve(work, stream, bytes, first, span);
    /* If the mapping fails, plain writes either succeed or say why. */
    if (runs >= FEWEST_MAPPED_RUNS &&
        kn_disk_write_mapped(io->disk, &io->places, at, stream, bytes))
        return bytes;
    return move_runs(work, stream, bytes);
}

static int lock(const struct kn_io *io, uintptr_t first, uintptr_t end)
{
    return kn_range_lock(&io->disk->lock, io->disk->fd, io->writing, first, end);
}

static void unlock(const struct kn_io *io)
{
    kn_range_unlock(&io->disk->lock, io->disk->fd);
}

/* Moves the next `bytes`, which are packed at `stream`. */
static size_t move_packed(struct work *work, char *stream, size_t bytes)
{
    struct kn_io *io = work->io;
    if (!work->ascends)
        return move_runs(work, stream, bytes);
    size_t at = io->position + io->done;
    uintptr_t first = kn_data_address(&io->places, at);
    uintptr_t end = kn_data_address(&io->places, at + bytes - 1) + 1;
    if (work->locks && (io->error = lock(io, first, end)))
        return 0;
    size_t moved = move_ascending(work, stream, bytes, first, end - first);
    if (work->locks)
        unlock(io);
    return moved;
}

/* Says whether to go on. */
static bool step(struct work *work)
{
    struct kn_io *io = work->io;
    size_t at = io->position + io->done, bytes = io->memory.bytes - io->done;
    size_t room = work->policy->buffer_bytes;
    if (io->places.type || io->memory.type)
        bytes = KN_MIN(bytes, room);
    if (io->places.type && work->ascends)
        bytes = kn_data_below(&io->places, at, bytes, kn_data_address(&io->places, at) + room);

    size_t moved = 0;
    if (!io->memory.type) {
        moved = move_packed(work, io->memory.base + io->done, bytes);
    } else if (reserve(io, &work->packed, bytes)) {
        if (io->writing)
            kn_data_gather(&io->memory, io->done, work->packed.bytes, bytes);
        moved = move_packed(work, work->packed.bytes, bytes);
        if (!io->writing)
            kn_data_scatter(&io->memory, io->done, work->packed.bytes, moved);
    }
    io->done += moved;
    return moved == bytes && io->done < io->memory.bytes;
}

static int lock_all(const struct work *work)
{
    const struct kn_io *io = work->io;
    if (!work->ascends)
        return lock(io, 0, KN_DISK_END);
    return lock(io, kn_data_address(&io->places, io->position),
                kn_data_address(&io->places, io->position + io->memory.bytes - 1) + 1);
}

void kn_io_run(struct kn_io *io)
{
    if (!io->memory.bytes)
        return;
    struct work work = {io, &io->disk->policies[io->writing],
                        .ascends = kn_data_ascends(&io->places, io->position, io->memory.bytes)};
    bool locks_all = io->disk->atomic || (work.policy->locks && !work.ascends);
    work.locks = work.policy->locks && !locks_all;
    if (locks_all && (io->error = lock_all(&work)))
        return;
    while (step(&work))
        continue;
    if (locks_all)
        unlock(io);
    free(work.strided_runs.items);
    free(work.range.bytes);
    free(work.packed.bytes);
}
