/* Going through types and layouts that may be nested to any depth, on a stack of any size. */
#pragma once

#include "base/memory.h"
#include "datatype/type.h"

/* So many levels may use the call stack; any more use the heap. */
enum { KN_SHALLOW = 16 };

/* Room for the frames of a depth-first search: `local`, an array of KN_SHALLOW, if it will do. */
#define KN_FRAMES(local, count)                                                                    \
    ((count) <= KN_SHALLOW ? (local) : kn_reallocate(NULL, (count), sizeof *(local)))

KN_INLINE void kn_frames_free(void *frames, void *local)
{
    if (frames != local)
        free(frames);
}

struct kn_type_visitor {
    bool (*is_done)(void *state, const struct kn_type *type);
    /* Afterwards, is_done holds for the type. Any result but MPI_SUCCESS ends the search. */
    int (*visit)(void *state, struct kn_type *type);
};

/* Visits the type and all that it is made of, each after its parts, unless it is done. */
int kn_type_visit_parts_first(struct kn_type *type, const struct kn_type_visitor *visitor,
                              void *state);

KN_INLINE bool kn_piece_is_deep(struct kn_piece piece)
{
    return piece.layout && piece.layout->depth > KN_SHALLOW;
}

/* `bytes` of a piece, from `position` in it. Its offset counts from `memory`. */
struct kn_portion {
    struct kn_piece piece;
    uintptr_t memory;
    size_t position, bytes;
};

/* Any result but MPI_SUCCESS ends the walk. */
typedef int kn_portion_visitor(void *state, struct kn_portion portion);

/* Cuts a portion of a deep piece into portions that are not deep, and visits those in order. */
int kn_portion_split(struct kn_portion whole, kn_portion_visitor *visit, void *state);
