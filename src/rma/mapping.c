#include "rma/mapping.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/files.h"
#include "base/map.h"
#include "base/memory.h"
#include "transport/fabric/remote.h"

enum {
    /* Programs often make one window after another over the same memory, and mapping it again
     * would cost a fault for each page. A region that its owner has freed takes no memory. */
    MOST_IDLE = 32,
    /* The kernel gives a process about 65,000 mappings, and the program needs its share. */
    MOST_MAPPINGS = 16384,
};

static struct kn_map by_name;
static struct kn_list idle;
static int idle_count;

static int check_room(void)
{
    if (by_name.count < MOST_MAPPINGS)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_NO_MEM, "windows already use %d regions of shared memory, the limit",
                   MOST_MAPPINGS);
}

static void destroy(struct kn_mapping *mapping)
{
    kn_shared_range_remove(&mapping->shared);
    kn_region_detach(&mapping->region, mapping->is_own);
    free(mapping);
}

static void remove_from_idle(struct kn_mapping *mapping)
{
    kn_list_remove(&idle, &mapping->idle);
    idle_count--;
}

/* One that has users lasts until they close it. */
static void forget(struct kn_mapping *mapping)
{
    kn_map_remove(&by_name, mapping->region.name);
    if (mapping->users)
        return;
    if (!mapping->is_own)
        remove_from_idle(mapping);
    destroy(mapping);
}

static struct kn_mapping *adopt(const struct kn_region *region)
{
    /* Its owner has freed the region that had this name before. */
    struct kn_mapping *earlier = kn_map_get(&by_name, region->name);
    if (earlier)
        forget(earlier);
    struct kn_mapping *mapping = KN_NEW(struct kn_mapping);
    mapping->region = *region;
    const uintptr_t start = (uintptr_t)region->base;
    mapping->shared = (struct kn_shared_range){{start, start + region->bytes}, region->name};
    mapping->users = 1;
    kn_map_put(&by_name, region->name, mapping);
    kn_shared_range_add(&mapping->shared);
    return mapping;
}

/* Where the kernel does not overcommit, touching a page that it has not promised raises SIGBUS. */
static bool must_reserve(void)
{
    static char policy;
    if (!policy)
        policy = *kn_first_line("/proc/sys/vm/overcommit_memory").text;
    return policy == '2';
}

int kn_mapping_create(size_t bytes, struct kn_mapping **mapping)
{
    struct kn_region region;
    KN_TRY(check_room());
    KN_TRY((must_reserve() ? kn_region_create : kn_region_create_sparse)(bytes, &region));
    *mapping = adopt(&region);
    (*mapping)->is_own = true;
    return MPI_SUCCESS;
}

int kn_mapping_open(const struct kn_shared_address *shared, struct kn_mapping **mapping,
                    char **address)
{
    *mapping = kn_map_get(&by_name, shared->region);
    if (!*mapping || (*mapping)->region.bytes != shared->region_bytes) {
        struct kn_region region;
        *mapping = NULL;
        KN_TRY(check_room());
        KN_TRY(kn_region_attach(shared->region, shared->region_bytes, &region));
        *mapping = adopt(&region);
    } else if ((*mapping)->users++ == 0) {
        remove_from_idle(*mapping);
    }
    *address = (char *)(*mapping)->region.base + shared->offset;
    return MPI_SUCCESS;
}

void kn_mapping_close(struct kn_mapping *mapping)
{
    if (!mapping || --mapping->users)
        return;
    if (kn_map_get(&by_name, mapping->region.name) != mapping) {
        destroy(mapping);
    } else if (mapping->is_own) {
        forget(mapping);
    } else {
        /* Its owner may now free the pages, and no registration cache here would learn of that. */
        if (mapping->is_exposed && kn_fabric_any_is_open())
            madvise(mapping->region.base, mapping->region.bytes, MADV_DONTNEED);
        mapping->is_exposed = false;
        kn_list_append(&idle, &mapping->idle);
        if (++idle_count > MOST_IDLE)
            forget(KN_CONTAINER(idle.first, struct kn_mapping, idle));
    }
}

struct kn_mapping *kn_mapping_at(const void *address)
{
    return (struct kn_mapping *)kn_shared_range_at(address);
}

struct kn_shared_address kn_shared_address_of(const void *address, size_t bytes)
{
    const struct kn_mapping *mapping = kn_mapping_at(address);
    if (!mapping || bytes > mapping->shared.range.end - (uintptr_t)address)
        return (struct kn_shared_address){0};
    return (struct kn_shared_address){mapping->region.name, mapping->region.bytes,
                                      (uintptr_t)address - mapping->shared.range.start};
}
