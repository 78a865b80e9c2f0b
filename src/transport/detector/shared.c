#include "transport/detector/shared.h"

#include <sys/eventfd.h>

#include "node/node.h"
#include "node/region.h"
#include "wireup/node.h"

struct kn_detector_shared *kn_detector_shared;

int kn_detector_shared_open(void)
{
    const size_t bytes = sizeof *kn_detector_shared + kn_job.size * sizeof(uint64_t);
    if (!kn_node->detector_region) {
        uint64_t name;
        KN_TRY(kn_region_allocate(bytes, &name));
        if (!atomic_compare_exchange_strong(&kn_node->detector_region, &(uint64_t){0}, name))
            kn_region_free(name, bytes);
    }
    struct kn_region region;
    KN_TRY(kn_region_attach(kn_node->detector_region, bytes, &region));
    kn_detector_shared = region.base;
    return MPI_SUCCESS;
}

void kn_detector_shared_signal(void)
{
    eventfd_write(kn_node_event(), 1);
}

void kn_shared_failure_add(int from, int rank, enum kn_cause cause)
{
    const uint64_t entry = (uint64_t)cause << 32 | ((uint32_t)rank + 1);
    for (_Atomic uint64_t *at = &kn_detector_shared->failures[from];; at++) {
        uint64_t found = *at;
        if ((!found && atomic_compare_exchange_strong(at, &found, entry)) ||
            (uint32_t)found == (uint32_t)entry)
            break;
    }
    kn_detector_shared_signal();
}

bool kn_shared_failure_at(int place, int *rank, enum kn_cause *cause)
{
    const uint64_t entry = place < kn_job.size ? kn_detector_shared->failures[place] : 0;
    *rank = (int)(uint32_t)entry - 1;
    *cause = (enum kn_cause)(entry >> 32);
    return entry;
}
