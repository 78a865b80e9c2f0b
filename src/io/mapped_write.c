/* Writing many short runs to a local file in a few system calls. The kernel does the stores into
 * the mapping, so a full disk or a truncated file is an error and not SIGBUS. */
#include "io/mapped_write.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/linux.h"
#include "base/memory.h"

struct batch {
    pid_t thread;
    /* The packed bytes of the runs. */
    struct iovec source;
    size_t count;
    struct iovec runs[UIO_MAXIOV];
};

/* Only the remote side's pages are pinned, which is costly for each run; so that is the source. */
static bool store(struct batch *batch)
{
    struct iovec source = batch->source;
    ssize_t stored = process_vm_readv(batch->thread, batch->runs, batch->count, &source, 1, 0);
    batch->source = (struct iovec){(char *)source.iov_base + source.iov_len, 0};
    batch->count = 0;
    return stored == (ssize_t)source.iov_len;
}

static int add_run(void *state, uintptr_t address, size_t bytes)
{
    struct batch *batch = state;
    if (batch->count == KN_LENGTH(batch->runs) && !store(batch))
        return MPI_ERR_IO;
    batch->runs[batch->count++] = (struct iovec){(void *)address, bytes};
    batch->source.iov_len += bytes;
    return MPI_SUCCESS;
}

bool kn_disk_write_mapped(struct kn_disk *disk, const struct kn_data *places, size_t position,
                          char *stream, size_t bytes)
{
    uintptr_t first = kn_data_address(places, position);
    uintptr_t last = kn_data_address(places, position + bytes - 1);
    /* This makes the file long enough, and unlike ftruncate() never makes it shorter. */
    if (kn_disk_move(disk, true, stream + bytes - 1, 1, last, &(size_t){0}))
        return false;
    first -= first % (uintptr_t)getpagesize();
    size_t span = last + 1 - first;
    void *mapping = mmap(NULL, span, PROT_READ | PROT_WRITE, MAP_SHARED, disk->fd, (off_t)first);
    if (mapping == MAP_FAILED)
        return false;
    /* It only saves page faults. */
    madvise(mapping, span, MADV_POPULATE_WRITE);
    struct batch *batch = KN_NEW(struct batch);
    batch->thread = (pid_t)syscall(SYS_gettid);
    batch->source.iov_base = stream;
    struct kn_data image = kn_data_shifted(*places, (uintptr_t)mapping - first);
    bool stored =
        kn_data_walk(&image, position, bytes, add_run, batch) == MPI_SUCCESS && store(batch);
    free(batch);
    munmap(mapping, span);
    return stored;
}
