/* What a benchmark case is, and the data that every case sends and checks. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { LINE = 64 };

/* One run of one case, as a rank sees it. */
struct trial {
    MPI_Comm comm; /* of point-to-point cases */
    int rank, size;
    size_t bytes;    /* the number after the colon in the case's name */
    uint64_t serial; /* counts repeats, so that no two carry the same data */
    char *out, *in;
    /* A case that times only part of each repeat adds that here, in one of its ranks. */
    double timed_seconds;
};

struct kind {
    const char *name;
    bool pair;      /* needs exactly two ranks */
    int operations; /* that one repeat performs; the time reported is that of one */
    /* Allocates the buffers and whatever else is needed. False if this MPI lacks the feature. */
    bool (*open)(struct trial *trial);
    void (*repeat)(struct trial *trial);
    void (*close)(struct trial *trial); /* may be NULL */
};

/* Each ends with a row that has no name. */
extern const struct kind p2p_kinds[], collective_kinds[], storage_kinds[], floor_kinds[],
    call_kinds[], waiting_kinds[], overlap_kinds[], pattern_kinds[], datatype_kinds[],
    window_kinds[];

/* GCC takes MPICH's MPI_STATUSES_IGNORE for an array that is too small. */
extern MPI_Status *volatile no_statuses;

/* Prints the message and ends the job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Gives the trial two zeroed, page-aligned buffers of that size. */
void allocate_buffers(struct trial *trial, size_t bytes);

/* The `open` of a case that needs nothing but room for one message. */
bool open_plain(struct trial *trial);

/* Zeroed memory that all ranks share, made without MPI. Each rank gives it up with shmdt(). */
void *share_memory(const struct trial *trial, size_t bytes);

/* Whether the job has MPI_THREAD_MULTIPLE. */
bool has_threads(void);

/* Seconds. Not MPI_Wtime: every entrant, and every rank, is timed by the same clock. */
double now(void);

/* One round trip from rank 0. */
void pingpong(struct trial *trial);

/* Two ranks swap what the elements select of the first `span` bytes of their buffers. */
void exchange_span(struct trial *trial, size_t span, int count, MPI_Datatype type);

/* An empty message from rank 1 to rank 0. */
void signal_sender(const struct trial *trial);

/* Keeps the CPU busy outside MPI. */
void compute(double seconds);

/* Distinguishes the data of each repeat, and of each source within it. */
static inline uint64_t key_of(const struct trial *trial, int source)
{
    return trial->serial * 0x9e3779b97f4a7c15u + (uint64_t)source * 0x100000003u;
}

/* Writes to every cache line: buffers that never change flatter some designs. */
static inline void stamp(char *data, size_t bytes, uint64_t key)
{
    for (size_t at = 0; at + sizeof key <= bytes; at += LINE) {
        uint64_t word = key + at;
        memcpy(data + at, &word, sizeof word);
    }
    if (bytes % sizeof key)
        data[bytes - 1] = (char)key;
}

/* Ends the job unless every cache line holds what stamp() wrote. */
static inline void verify(const char *data, size_t bytes, uint64_t key)
{
    uint64_t difference = 0;
    for (size_t at = 0; at + sizeof key <= bytes; at += LINE) {
        uint64_t word;
        memcpy(&word, data + at, sizeof word);
        difference |= word ^ (key + at);
    }
    if (difference || (bytes % sizeof key && data[bytes - 1] != (char)key))
        fail("wrong data");
}
