/* Writing into memory that other cores read last. Taking the lines back from a core that shares no
 * cache with this one can be several times slower than going through main memory. Which holds
 * depends on the processor and on where the ranks run just now, so both ways are timed in use. */
#pragma once

#include "datatype/data.h"

struct kn_copy_costs {
    unsigned fills;
    /* The latest time for a byte, through the caches and past them. */
    float costs[2];
};

void kn_adaptive_copy(struct kn_copy_costs *copy_costs, char *to, const char *from, size_t bytes);

/* As kn_data_read(). */
KN_INLINE void kn_adaptive_read(struct kn_copy_costs *copy_costs, const struct kn_data *data,
                                size_t offset, char *to, size_t bytes)
{
    enum { WORTH_A_CHOICE = 2 << 10 };
    if (bytes < WORTH_A_CHOICE || data->type)
        kn_data_read(data, offset, to, bytes);
    else
        kn_adaptive_copy(copy_costs, to, data->base + offset, bytes);
}
