/* For a library that is loaded ahead of others, and defines some of their functions. */
#pragma once

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* Calls the function that this one hides. */
#define REAL(name, ...)                                                                            \
    ({                                                                                             \
        static __typeof__(&(name)) _Atomic real;                                                   \
        if (!real)                                                                                 \
            real = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);                                   \
        real(__VA_ARGS__);                                                                         \
    })
