/* The process's mappings as the kernel keeps them: its virtual memory areas. Neighbours that are
 * alike may be one area. Nothing here allocates. */
#pragma once

#include "base/compiler.h"

struct kn_vma {
    uintptr_t start, end;
    bool is_writable;
    /* Whether no other mapping or file can take its pages away. That holds for private anonymous
     * memory, and for the node's shared file, of which a part is freed only once nobody uses it. */
    bool owns_pages;
};

struct kn_vma_reader {
    int fd;
    /* Whether the kernel may answer for one address, which saves reading the list up to it. */
    bool can_query;
    size_t taken, filled;
    char text[4096];
};

bool kn_vma_open(struct kn_vma_reader *reader);
/* The first area that ends above the address, which must not be below that of the last call. */
bool kn_vma_next(struct kn_vma_reader *reader, uintptr_t address, struct kn_vma *vma);
void kn_vma_close(struct kn_vma_reader *reader);
