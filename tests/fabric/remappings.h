/* The ways in which a program puts other pages behind a buffer. */
#pragma once

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* For older headers. */
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef MADV_PAGEOUT
#define MADV_PAGEOUT 21
#endif

struct buffer {
    char *base;
    /* A multiple of four pages. */
    size_t bytes;
    int fd;
};

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static inline char *mapped(void *memory)
{
    CHECK_THAT(memory != MAP_FAILED, "no mapping: %m");
    return memory;
}

static inline char *middle(const struct buffer *buffer)
{
    return buffer->base + buffer->bytes / 2;
}

static inline void map_anonymous(struct buffer *buffer)
{
    buffer->base = mapped(mmap(buffer->base, buffer->bytes, READ_WRITE, ANONYMOUS, -1, 0));
}

static inline void unmap(struct buffer *buffer)
{
    CHECK(munmap(buffer->base, buffer->bytes) == 0);
}

static inline void by_munmap(struct buffer *buffer)
{
    unmap(buffer);
    map_anonymous(buffer);
}

/* No hook can see this. */
static inline void by_raw_system_call(struct buffer *buffer)
{
#if defined(__x86_64__)
    long result = SYS_madvise;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(buffer->base), "S"(buffer->bytes), "d"((long)MADV_DONTNEED)
                     : "rcx", "r11", "memory");
#else
    const long result = syscall(SYS_madvise, buffer->base, buffer->bytes, MADV_DONTNEED);
#endif
    CHECK_EQUAL(result, 0);
}

static inline void by_fixed_mmap(struct buffer *buffer)
{
    mapped(mmap(buffer->base, buffer->bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
}

static inline void by_fixed_mmap_of_a_page(struct buffer *buffer)
{
    mapped(mmap(middle(buffer), (size_t)getpagesize(), READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
}

/* UCX 1.13 replaces mremap() with a function that loses the last argument. */
static inline void move(const struct buffer *from, const struct buffer *to, int flags)
{
    mapped((void *)syscall(SYS_mremap, from->base, from->bytes, to->bytes,
                           MREMAP_MAYMOVE | MREMAP_FIXED | flags, to->base));
}

static inline void by_mremap_away(struct buffer *buffer)
{
    struct buffer other = {.bytes = buffer->bytes};
    map_anonymous(&other);
    move(buffer, &other, 0);
    map_anonymous(buffer);
    unmap(&other);
}

static inline void by_mremap_onto(struct buffer *buffer)
{
    struct buffer other = {.bytes = buffer->bytes};
    map_anonymous(&other);
    move(&other, buffer, 0);
}

static inline void by_mremap_shrinking(struct buffer *buffer)
{
    mapped(mremap(buffer->base, buffer->bytes, buffer->bytes / 2, 0));
    buffer->base = mapped(mremap(buffer->base, buffer->bytes / 2, buffer->bytes, MREMAP_MAYMOVE));
}

static inline void by_mremap_dontunmap(struct buffer *buffer)
{
    struct buffer other = {.bytes = buffer->bytes};
    map_anonymous(&other);
    move(buffer, &other, MREMAP_DONTUNMAP);
    unmap(&other);
}

static inline void by_dontneed(struct buffer *buffer)
{
    CHECK(madvise(middle(buffer), buffer->bytes / 4, MADV_DONTNEED) == 0);
}

static inline void by_lazy_free(struct buffer *buffer)
{
    CHECK(madvise(buffer->base, buffer->bytes, MADV_FREE) == 0);
    madvise(buffer->base, buffer->bytes, MADV_PAGEOUT);
}

static inline void by_fork(struct buffer *buffer)
{
    int parent_has_written[2];
    CHECK(pipe(parent_has_written) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        _exit(read(parent_has_written[0], &(char){0}, 1) != 1);
    memset(buffer->base, 0, buffer->bytes);
    CHECK(write(parent_has_written[1], "", 1) == 1);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    close(parent_has_written[0]);
    close(parent_has_written[1]);
}

static inline void grow_heap(struct buffer *buffer)
{
    const intptr_t page = getpagesize();
    CHECK((intptr_t)sbrk(-(intptr_t)sbrk(0) & (page - 1)) != -1);
    buffer->base = mapped(sbrk((intptr_t)buffer->bytes));
}

/* malloc() may have moved the end of the heap meanwhile. */
static inline void shrink_heap(struct buffer *buffer)
{
    if (sbrk(0) == buffer->base + buffer->bytes)
        mapped(sbrk(-(intptr_t)buffer->bytes));
}

static inline void by_brk(struct buffer *buffer)
{
    shrink_heap(buffer);
    grow_heap(buffer);
}

static inline void allocate(struct buffer *buffer)
{
    buffer->base = malloc(buffer->bytes);
    CHECK(buffer->base);
}

static inline void release(struct buffer *buffer)
{
    free(buffer->base);
}

static inline void by_free(struct buffer *buffer)
{
    release(buffer);
    malloc_trim(0);
    allocate(buffer);
}

static inline void attach_segment(struct buffer *buffer)
{
    const int id = shmget(IPC_PRIVATE, buffer->bytes, 0600);
    CHECK(id >= 0);
    void *base = shmat(id, buffer->base, buffer->base ? SHM_REMAP : 0);
    shmctl(id, IPC_RMID, NULL);
    buffer->base = mapped(base);
}

static inline void by_shmdt(struct buffer *buffer)
{
    CHECK(shmdt(buffer->base) == 0);
    map_anonymous(buffer);
    attach_segment(buffer);
}

/* The kernel sends no event for the first step, and none is due for the others. */
static inline void by_shm_remap(struct buffer *buffer)
{
    struct buffer part = {middle(buffer), buffer->bytes / 4, -1};
    attach_segment(&part);
    mapped(mmap(part.base, part.bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
}

static inline void map_file_as(struct buffer *buffer, int flags)
{
    buffer->fd = memfd_create("buffer", MFD_CLOEXEC);
    CHECK(buffer->fd >= 0 && ftruncate(buffer->fd, (off_t)buffer->bytes) == 0);
    buffer->base = mapped(mmap(buffer->base, buffer->bytes, READ_WRITE, flags, buffer->fd, 0));
}

static inline void map_file(struct buffer *buffer)
{
    map_file_as(buffer, MAP_SHARED);
}

static inline void map_file_privately(struct buffer *buffer)
{
    map_file_as(buffer, MAP_PRIVATE);
}

static inline void unmap_file(struct buffer *buffer)
{
    unmap(buffer);
    close(buffer->fd);
}

static inline void by_another_file(struct buffer *buffer)
{
    unmap_file(buffer);
    map_file(buffer);
}

static inline void by_ftruncate(struct buffer *buffer)
{
    CHECK(ftruncate(buffer->fd, 0) == 0 && ftruncate(buffer->fd, (off_t)buffer->bytes) == 0);
}

static inline void by_punching(struct buffer *buffer)
{
    CHECK(fallocate(buffer->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    (off_t)buffer->bytes / 2, (off_t)buffer->bytes / 4) == 0);
}

static inline void by_madv_remove(struct buffer *buffer)
{
    CHECK(madvise(middle(buffer), buffer->bytes / 4, MADV_REMOVE) == 0);
}

/* Bits: whether Koine's cache keeps such memory, and whether hooks in the C library, which a
 * network library's cache has, see the change. With neither, only a new registration is right. */
enum { NOBODY = 0, KOINE = 1, HOOKS = 2, BOTH = KOINE | HOOKS };

static const struct remapping {
    const char *name;
    void (*create)(struct buffer *), (*remap)(struct buffer *), (*destroy)(struct buffer *);
    unsigned watchers;
} remappings[] = {
    {"munmap", map_anonymous, by_munmap, unmap, BOTH},
    {"raw", map_anonymous, by_raw_system_call, unmap, KOINE},
    {"fixed", map_anonymous, by_fixed_mmap, unmap, BOTH},
    {"fixed_page", map_anonymous, by_fixed_mmap_of_a_page, unmap, BOTH},
    {"mremap_away", map_anonymous, by_mremap_away, unmap, KOINE},
    {"mremap_onto", map_anonymous, by_mremap_onto, unmap, KOINE},
    {"mremap_shrink", map_anonymous, by_mremap_shrinking, unmap, BOTH},
    {"mremap_dontunmap", map_anonymous, by_mremap_dontunmap, unmap, KOINE},
    {"dontneed", map_anonymous, by_dontneed, unmap, BOTH},
    {"lazy_free", map_anonymous, by_lazy_free, unmap, BOTH},
    {"fork", map_anonymous, by_fork, unmap, KOINE},
    {"brk", grow_heap, by_brk, shrink_heap, BOTH},
    {"free", allocate, by_free, release, BOTH},
    {"shm_remap", map_anonymous, by_shm_remap, unmap, BOTH},
    {"shmdt", attach_segment, by_shmdt, unmap, HOOKS},
    {"file", map_file, by_another_file, unmap_file, HOOKS},
    {"madv_remove", map_file, by_madv_remove, unmap_file, HOOKS},
    {"ftruncate", map_file, by_ftruncate, unmap_file, NOBODY},
    {"ftruncate_private", map_file_privately, by_ftruncate, unmap_file, NOBODY},
    {"punch", map_file, by_punching, unmap_file, NOBODY},
};

enum { REMAPPINGS = sizeof remappings / sizeof *remappings };
