#include "base/loaded_objects.h"

#include "base/memory.h"

struct listing {
    struct kn_loaded_objects objects;
    size_t room;
};

static int add(struct dl_phdr_info *object, size_t size, void *state)
{
    struct listing *listing = state;
    if (listing->objects.count == listing->room)
        return 1;
    listing->objects.items[listing->objects.count++] = *object;
    return 0;
}

struct kn_loaded_objects kn_loaded_objects(void)
{
    struct listing listing = {.room = 32};
    do {
        listing.room *= 2;
        listing.objects =
            (struct kn_loaded_objects){.items = kn_reallocate(listing.objects.items, listing.room,
                                                              sizeof(struct dl_phdr_info))};
    } while (dl_iterate_phdr(add, &listing));
    return listing.objects;
}

static int read_counts(struct dl_phdr_info *object, size_t size, void *counts)
{
    *(struct kn_loader_counts *)counts =
        (struct kn_loader_counts){object->dlpi_adds, object->dlpi_subs};
    return 1;
}

struct kn_loader_counts kn_loader_counts(void)
{
    struct kn_loader_counts counts = {0};
    dl_iterate_phdr(read_counts, &counts);
    return counts;
}
