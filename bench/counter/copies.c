/* Finds the copies of a payload: as memcpy and its kin make them, and by what they leave behind. */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tally.h"

/* A shorter run could be part of a header. */
enum { SHORTEST_RUN = 8, MOST_PLACES = 64 };

static atomic_int outgoing = -1, incoming = -1;
static const unsigned char *_Atomic traced;
static const char *_Atomic places[MOST_PLACES];

void watch_bytes(int outgoing_byte, int incoming_byte)
{
    outgoing = outgoing_byte;
    incoming = incoming_byte;
}

static void note_place(const char *place)
{
    for (int i = 0; i < MOST_PLACES; i++) {
        const char *known = NULL;
        if (atomic_compare_exchange_strong(&places[i], &known, place) || known == place)
            return;
    }
}

/* Not memmem, which may copy. */
static const char *find_mark(const char *from, const char *end, const unsigned char *mark)
{
    for (; end - from >= MARK_BYTES && (from = memchr(from, *mark, end - from)); from++)
        if (end - from >= MARK_BYTES && from != (const char *)mark &&
            memcmp(from, mark, MARK_BYTES) == 0)
            return from;
    return NULL;
}

static void *copy(void *to, const void *from, size_t bytes)
{
    const unsigned char *source = from, *mark = traced;
    for (size_t start = 0, end = 0; outgoing >= 0 && start < bytes; start = end) {
        while (end < bytes && source[end] == source[start])
            end++;
        if (end - start >= SHORTEST_RUN && source[start] == outgoing)
            tally(OUTGOING_BYTES_COPIED, end - start);
        if (end - start >= SHORTEST_RUN && source[start] == incoming)
            tally(INCOMING_BYTES_COPIED, end - start);
    }
    const char *first = from, *found = mark ? find_mark(first, first + bytes, mark) : NULL;
    if (found) {
        note_place(found);
        note_place((char *)to + (found - first));
    }
    /* It reaches glibc's memmove without coming back here. */
    bcopy(from, to, bytes); // NOLINT(clang-analyzer-security.insecureAPI.bcopy)
    return to;
}

EXPORTED void *memcpy(void *to, const void *from, size_t bytes)
{
    return copy(to, from, bytes);
}

EXPORTED void *memmove(void *to, const void *from, size_t bytes)
{
    return copy(to, from, bytes);
}

EXPORTED void *mempcpy(void *to, const void *from, size_t bytes)
{
    return (char *)copy(to, from, bytes) + bytes;
}

/* What _FORTIFY_SOURCE makes of them. */
EXPORTED void *checked_memcpy(void *, const void *, size_t, size_t) __asm__("__memcpy_chk");
EXPORTED void *checked_memmove(void *, const void *, size_t, size_t) __asm__("__memmove_chk");

void *checked_memcpy(void *to, const void *from, size_t bytes, size_t room)
{
    return checked_memmove(to, from, bytes, room);
}

void *checked_memmove(void *to, const void *from, size_t bytes, size_t room)
{
    if (bytes > room)
        abort();
    return copy(to, from, bytes);
}

void trace_mark(const unsigned char mark[MARK_BYTES])
{
    for (int i = 0; i < MOST_PLACES; i++)
        places[i] = NULL;
    traced = mark;
}

static void search_mapping(char *start, const char *end, const unsigned char *mark)
{
    size_t page = sysconf(_SC_PAGESIZE);
    for (char *next; start < end; start = next + page) {
        unsigned char resident;
        for (next = start; next < end && !mincore(next, page, &resident) && resident & 1;)
            next += page;
        for (const char *found = start; (found = find_mark(found, next, mark)); found++)
            note_place(found);
    }
}

int count_places(void)
{
    const unsigned char *mark = atomic_exchange(&traced, NULL);
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        abort();
    for (char line[4352], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        /* The stack has what registers held, which is no copy. */
        if (strncmp(rest, " rw", 3) == 0 && !strstr(rest, "[stack]"))
            search_mapping((char *)start, (char *)end, mark);
    }
    fclose(maps);
    int count = 0;
    while (count < MOST_PLACES && places[count])
        count++;
    return count;
}
