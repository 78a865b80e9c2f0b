/* What the audit module has in place of the C library. */
#pragma once

#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/compiler.h"

#define EXPORT __attribute__((visibility("default")))

static inline long long_system_call(long number, long first, long second, long third, long fourth,
                                    long fifth, long sixth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                     x2 __asm__("x2") = third, x3 __asm__("x3") = fourth, x4 __asm__("x4") = fifth,
                     x5 __asm__("x5") = sixth;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
#error "No system call for this processor; configure with -DKOINE_FOREIGN_ABIS=OFF"
#endif
}

static inline long system_call(long number, long first, long second, long third, long fourth)
{
    return long_system_call(number, first, second, third, fourth, 0, 0);
}

/* NULL if there is none. */
static inline void *map_memory(size_t bytes)
{
    const long address = long_system_call(SYS_mmap, 0, (long)bytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address < 0 ? NULL : (void *)address;
}

static inline bool read_at(long fd, void *to, long bytes, size_t offset)
{
    return system_call(SYS_pread64, fd, (long)to, bytes, (long)offset) == bytes;
}

/* What follows `prefix` in `text`, or NULL. */
static inline const char *after(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline const char *file_name(const char *path)
{
    const char *name = path;
    while (*path)
        if (*path++ == '/')
            name = path;
    return name;
}

static inline size_t length_of(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

static inline ElfW(Dyn) * dynamic_entry(const struct link_map *object, long tag)
{
    for (ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

static inline char *append(char *end, const char *text)
{
    while ((*end = *text++))
        end++;
    return end;
}

/* NULL also if the loader has not relocated the entry, since the section is read-only. The vDSO's
 * is, and old kernels link that at a negative address. */
static inline const void *table_at(const struct link_map *object, long tag)
{
    const ElfW(Dyn) *entry = dynamic_entry(object, tag);
    const intptr_t address = entry ? (intptr_t)entry->d_un.d_ptr : 0;
    return address >= (intptr_t)object->l_addr ? (const void *)address : NULL;
}
