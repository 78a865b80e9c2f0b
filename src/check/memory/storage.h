/* The block or variable that holds an address. */
#pragma once

#include "check/memory/agreement.h"
#include "check/memory/heap.h"
#include "check/memory/variables.h"

enum { KN_MOST_VIEWS = 8, KN_DESCRIPTION_BYTES = 1024 };

struct kn_storage {
    enum {
        KN_IN_UNKNOWN,
        KN_IN_HEAP,
        KN_IN_STATIC,
        KN_IN_LOCAL,
        /* In a frame, up to its next variable or its top. What lies there is not certain. */
        KN_IN_FRAME,
    } kind;
    uintptr_t start, end;
    struct kn_heap_block block;
    /* If known; for KN_IN_FRAME it is the next one. */
    const struct kn_variable *variable;
    const char *symbol;
    const struct kn_frame *frame;
    /* Its types, of which a datatype has to agree with one. There are none if any may be there.
     * The first is that of `variable`. */
    int view_count;
    struct kn_view views[KN_MOST_VIEWS];
};

struct kn_lookup {
    /* A hasty lookup takes a variable that is in scope to be alive, and so reads no source. It
     * serves to pass a buffer, but not to accuse one. */
    bool is_hasty;
    bool has_frames;
    struct kn_frames frames;
};

void kn_storage_find(struct kn_lookup *lookup, uintptr_t address, struct kn_storage *storage);

/* Gives a block of the heap the type of a variable that is sure to tell it. */
void kn_storage_find_type(struct kn_lookup *lookup, struct kn_elements elements,
                          struct kn_storage *block);

/* Whether the program may have a pointer through which it sees the storage as the elements do. */
bool kn_storage_may_be_reused(struct kn_lookup *lookup, struct kn_elements elements,
                              const struct kn_storage *storage);

/* As in "'cells' (array of int, 400 bytes, declared at grid.c:12)". */
void kn_storage_describe(const struct kn_storage *storage, char text[KN_DESCRIPTION_BYTES]);
