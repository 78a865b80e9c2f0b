/* Writing into memory that other cores read last. Taking the lines back from a core that shares no
 * cache with this one can be several times slower than non-temporal stores. Which is faster
 * depends on the processor and on where the ranks run just now, so both ways are timed in use. */
#pragma once

#include "datatype/data.h"

struct kn_copy_costs {
    unsigned copies;
    /* The latest time for a byte, with ordinary and with non-temporal stores. */
    float costs[2];
};

void kn_adaptive_copy(struct kn_copy_costs *copy_costs, char *to, const char *from, size_t bytes);

/* As kn_data_read(). */
KN_INLINE void kn_adaptive_read(struct kn_copy_costs *copy_costs, const struct kn_data *data,
                                size_t offset, char *to, size_t bytes)
{
    enum { ADAPTIVE_FROM_BYTES = 2 << 10 };
    if (bytes < ADAPTIVE_FROM_BYTES || data->type)
        kn_data_read(data, offset, to, bytes);
    else
        kn_adaptive_copy(copy_costs, to, data->base + offset, bytes);
}
