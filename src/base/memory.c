#include "base/memory.h"

#include <string.h>

#include "base/compiler.h"
#include "base/log.h"

static void *checked(void *memory, size_t bytes)
{
    if (!memory)
        kn_fatal("out of memory: %zu bytes could not be allocated", bytes);
    return memory;
}

void *kn_allocate(size_t count, size_t size)
{
    /* calloc() passes by the thread's cache in most versions of glibc. The compiler would turn
     * memset() back into it. */
    enum { LONGEST_CACHED = 1024 };
    if (count > LONGEST_CACHED || count * size > LONGEST_CACHED)
        return checked(calloc(KN_MAX(count, 1), size), count * size);
    void *memory = kn_reallocate(NULL, count, size);
    explicit_bzero(memory, KN_MAX(count, 1) * size);
    return memory;
}

void *kn_allocate_aligned(size_t bytes)
{
    enum { PAIR = 2 * KN_CACHE_LINE };
    return memset(checked(aligned_alloc(PAIR, KN_ROUND_UP(bytes, PAIR)), bytes), 0, bytes);
}

void *kn_reallocate(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, KN_MAX(count, 1), size), count * size);
}

char *kn_copy_string(const char *text)
{
    return checked(strdup(text), strlen(text) + 1);
}
