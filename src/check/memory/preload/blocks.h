/* What malloc.so, which a checked process has preloaded, tells the library about the heap. */
#pragma once

#include "base/compiler.h"

struct kn_block {
    uintptr_t start;
    /* As the program asked for it. */
    size_t size;
    /* The return address of the call that allocated it, or freed it. */
    void *caller;
    bool is_freed;
};

struct kn_block_table {
    /* The block that holds the address, or ends there. A freed one is found only while the module
     * keeps it from being reused. */
    bool (*find)(uintptr_t address, struct kn_block *block);
    /* False if that block shows signs of having been freed past the module, as ctypes may do. */
    bool (*is_current)(uintptr_t address);
    /* If the program frees a block that is held, it stays until it is released. Holding fails for
     * one that is freed already. */
    bool (*hold)(uintptr_t start);
    void (*release)(uintptr_t start);
    /* The C library's free() and realloc(). Code that is bound to them leaves stale records. */
    void *bypasses[2];
};

/* The module exports it. It gives NULL unless glibc's allocator serves the program. */
#define KN_BLOCK_TABLE_SYMBOL "koine_block_table_1"
const struct kn_block_table *koine_block_table_1(void);
