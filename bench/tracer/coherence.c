/* The state of each cache line of the node's file, which the ranks keep together. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lines.h"

enum { WORDS = TRACER_MOST_RANKS / 64, POLLS_PER_YIELD = 16 };

#define MOST_LINES (UINT64_C(1) << 31)

struct bits {
    uint64_t words[WORDS];
};

struct line {
    atomic_flag is_locked;
    /* A line that was ever accessed atomically holds a flag. */
    bool has_flag, was_written;
    uint16_t writer, readers;
    /* Places on a chain count within that call. `turns` has those that readers have taken, from
     * the one after `written`. */
    uint32_t call;
    uint64_t written, last_read;
    struct bits holders, turns;
};

static struct shared {
    atomic_uint arrivals;
    struct line lines[];
} * shared;

_Thread_local bool is_tracing;

static int own_rank, ranks;
static enum distance distances[TRACER_MOST_RANKS];
static uint32_t call;
static struct tracer_counts counts;
static unsigned polls;

static const size_t file_bytes = sizeof(struct shared) + MOST_LINES * sizeof(struct line);

static bool has(const struct bits *bits, int bit)
{
    return bits->words[bit / 64] >> bit % 64 & 1;
}

static void add(struct bits *bits, int bit)
{
    bits->words[bit / 64] |= UINT64_C(1) << bit % 64;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

int tracer_create_file(void)
{
    const int file = memfd_create("tracer", 0);
    return file >= 0 && ftruncate(file, (off_t)file_bytes) == 0 ? file : -1;
}

bool tracer_join(int file, int rank, int size, const struct location *locations)
{
    own_rank = rank;
    ranks = size;
    for (int other = 0; other < size; other++) {
        enum distance distance = SAME_CACHE;
        while (distance < OTHER_SOCKET &&
               locations[other].domains[distance] != locations[rank].domains[distance])
            distance++;
        distances[other] = distance;
    }
    shared = mmap(NULL, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
    return shared != MAP_FAILED;
}

void tracer_begin_call(void)
{
    call++;
    shared->arrivals++;
    while (shared->arrivals < call * ranks)
        sched_yield();
    counts = (struct tracer_counts){0};
    is_tracing = true;
}

struct tracer_counts tracer_end_call(void)
{
    is_tracing = false;
    return counts;
}

static void count_fetch(const struct line *line)
{
    counts.data_crossings +=
        line->was_written && !line->has_flag && distances[line->writer] == OTHER_SOCKET;
}

/* Which ranks really run first must not matter, so a reader takes the first turn that is free. */
static void take_turn(struct line *line)
{
    uint64_t turn = larger(counts.chain, line->written) - line->written;
    while (turn < TRACER_MOST_RANKS && has(&line->turns, (int)turn))
        turn++;
    if (turn < TRACER_MOST_RANKS)
        add(&line->turns, (int)turn);
    counts.chain = line->written + turn + 1;
    line->last_read = larger(line->last_read, counts.chain);
}

static void read_line(struct line *line)
{
    if (has(&line->holders, own_rank))
        return;
    add(&line->holders, own_rank);
    if (!line->was_written)
        return;
    counts.transfers[distances[line->writer]]++;
    counts.most_readers = larger(counts.most_readers, ++line->readers);
    count_fetch(line);
    take_turn(line);
}

static void write_line(struct line *line)
{
    struct bits own = {0};
    add(&own, own_rank);
    int farthest = -1;
    for (int word = 0; word < WORDS; word++)
        for (uint64_t bits = line->holders.words[word] & ~own.words[word]; bits; bits &= bits - 1) {
            const int distance = (int)distances[64 * word + __builtin_ctzll(bits)];
            farthest = distance > farthest ? distance : farthest;
        }
    if (farthest >= 0) {
        counts.transfers[farthest]++;
        counts.chain = larger(counts.chain, larger(line->written, line->last_read)) + 1;
    }
    if (!has(&line->holders, own_rank))
        count_fetch(line);
    line->holders = own;
    line->turns = (struct bits){0};
    line->was_written = true;
    line->writer = (uint16_t)own_rank;
    line->readers = 0;
    line->written = counts.chain;
}

static struct line *lock_line(uint64_t offset)
{
    struct line *line = &shared->lines[offset / LINE_BYTES];
    while (atomic_flag_test_and_set_explicit(&line->is_locked, memory_order_acquire))
        sched_yield();
    if (line->call != call) {
        line->call = call;
        line->written = line->last_read = 0;
        line->turns = (struct bits){0};
    }
    return line;
}

static void unlock_line(struct line *line)
{
    atomic_flag_clear_explicit(&line->is_locked, memory_order_release);
}

void note_range(const volatile void *address, size_t bytes, bool writes)
{
    uint64_t offset;
    if (!bytes || !find_offset(address, &offset))
        return;
    const uint64_t end = offset + bytes;
    for (offset -= offset % LINE_BYTES; offset < end; offset += LINE_BYTES) {
        struct line *line = lock_line(offset);
        (writes ? write_line : read_line)(line);
        unlock_line(line);
    }
}

struct line *begin_atomic(const volatile void *address, bool writes)
{
    uint64_t offset;
    if (!find_offset(address, &offset))
        return NULL;
    /* The ranks believe in a CPU each, and would spin for whole time slices. */
    polls = writes ? 0 : polls + 1;
    if (polls > POLLS_PER_YIELD)
        sched_yield();
    polls %= POLLS_PER_YIELD + 1;
    struct line *line = lock_line(offset);
    line->has_flag = true;
    (writes ? write_line : read_line)(line);
    return line;
}

void end_atomic(struct line *line)
{
    if (line)
        unlock_line(line);
}
