/* The functions that the compiler calls for each access under -fsanitize=thread, and libc's copies.
 */
#include <string.h>

#include "lines.h"

/* The compiler gives them their names, and nothing else calls them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)

static void note(const volatile void *address, size_t bytes, bool writes)
{
    if (is_tracing)
        note_range(address, bytes, writes);
}

EXPORTED void __tsan_init(void)
{
}

EXPORTED void __tsan_func_entry(void *caller)
{
}

EXPORTED void __tsan_func_exit(void)
{
}

EXPORTED void __tsan_read_range(void *address, size_t bytes)
{
    note(address, bytes, false);
}

EXPORTED void __tsan_write_range(void *address, size_t bytes)
{
    note(address, bytes, true);
}

#define PLAIN(bytes)                                                                               \
    EXPORTED void __tsan_read##bytes(void *address)                                                \
    {                                                                                              \
        note(address, bytes, false);                                                               \
    }                                                                                              \
    EXPORTED void __tsan_write##bytes(void *address)                                               \
    {                                                                                              \
        note(address, bytes, true);                                                                \
    }

PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)

#define ATOMIC(type, name, writes, operation, ...)                                                 \
    EXPORTED type name(__VA_ARGS__)                                                                \
    {                                                                                              \
        struct line *line = is_tracing ? begin_atomic(word, writes) : NULL;                        \
        const type result = (operation);                                                           \
        end_atomic(line);                                                                          \
        return result;                                                                             \
    }

#define UPDATE(bits, name, builtin)                                                                \
    ATOMIC(uint##bits##_t, __tsan_atomic##bits##_##name, true,                                     \
           builtin(word, value, __ATOMIC_SEQ_CST), uint##bits##_t *word, uint##bits##_t value)

#define COMPARE(bits, name)                                                                        \
    ATOMIC(int, __tsan_atomic##bits##_compare_exchange_##name, true,                               \
           __atomic_compare_exchange_n(word, expected, value, false, __ATOMIC_SEQ_CST,             \
                                       __ATOMIC_SEQ_CST),                                          \
           uint##bits##_t *word, uint##bits##_t *expected, uint##bits##_t value)

/* All are sequentially consistent, so the order that each is given last is not read. */
#define ATOMICS(bits)                                                                              \
    ATOMIC(uint##bits##_t, __tsan_atomic##bits##_load, false,                                      \
           __atomic_load_n(word, __ATOMIC_SEQ_CST), const uint##bits##_t *word)                    \
    UPDATE(bits, store, __atomic_exchange_n)                                                       \
    UPDATE(bits, exchange, __atomic_exchange_n)                                                    \
    UPDATE(bits, fetch_add, __atomic_fetch_add)                                                    \
    UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                                    \
    UPDATE(bits, fetch_and, __atomic_fetch_and)                                                    \
    UPDATE(bits, fetch_or, __atomic_fetch_or)                                                      \
    UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                                    \
    COMPARE(bits, strong)                                                                          \
    COMPARE(bits, weak)

ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)

EXPORTED void __tsan_atomic_thread_fence(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

EXPORTED void __tsan_atomic_signal_fence(void)
{
}

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

EXPORTED void *memmove(void *to, const void *from, size_t bytes)
{
    note(from, bytes, false);
    note(to, bytes, true);
    return REAL(memmove, to, from, bytes);
}

EXPORTED void *memcpy(void *to, const void *from, size_t bytes)
{
    return memmove(to, from, bytes);
}

EXPORTED void *memset(void *to, int byte, size_t bytes)
{
    note(to, bytes, true);
    return REAL(memset, to, byte, bytes);
}

EXPORTED int memcmp(const void *left, const void *right, size_t bytes)
{
    note(left, bytes, false);
    note(right, bytes, false);
    return REAL(memcmp, left, right, bytes);
}
