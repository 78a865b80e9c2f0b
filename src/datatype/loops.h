/* The innermost loops of packing and unpacking. None of them touches a gap. */
#pragma once

#include "datatype/layout.h"

enum kn_direction { KN_GATHER, KN_SCATTER };

/* `count` runs of `size` bytes, `stride` apart in memory and `step` apart in the stream. */
void kn_loop_strided(enum kn_direction direction, uintptr_t memory, uintptr_t stride, char *stream,
                     size_t step, size_t count, size_t size);

/* The runs from `first` to before `end` of a flat layout that has offsets. */
void kn_loop_listed(enum kn_direction direction, const struct kn_layout *layout, uintptr_t memory,
                    size_t first, size_t end, char *stream);

/* The first pieces, of `count`, of a layout that has a mask. Returns how many it moved: none
 * where the processor has no instructions for it. */
size_t kn_loop_masked(enum kn_direction direction, const struct kn_layout *layout, uintptr_t memory,
                      char *stream, size_t count);
