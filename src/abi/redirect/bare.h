/* What the audit module has in place of the C library. */
#pragma once

#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/syscall.h>

#include "base/compiler.h"

#define EXPORT __attribute__((visibility("default")))

static inline long system_call(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                     x2 __asm__("x2") = third, x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
#error "No system call for this processor; configure with -DKOINE_FOREIGN_ABIS=OFF"
#endif
}

/* What follows `prefix` in `text`, or NULL. */
static inline const char *after(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline size_t length_of(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

static inline const ElfW(Dyn) * dynamic_entry(const struct link_map *object, long tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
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
