#include "check/memory/readings.h"

#include <link.h>
#include <string.h>

#include "base/loaded_objects.h"
#include "base/memory.h"
#include "check/mutex.h"
#include "debug/objects.h"

struct reading {
    const void *result;
    Dwfl_Module *module;
    uintptr_t bias;
    /* How many objects had been unloaded when it was last found valid. */
    unsigned long long unloads;
};

/* Never held while waiting for the lock of dlopen(), which a constructor that calls MPI has. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static bool is_as_loaded(Dwfl_Module *module, struct kn_place *place)
{
    const unsigned char *id;
    Dwarf_Addr address;
    const int bytes = kn_dw.dwfl_module_build_id(module, &id, &address);
    if (bytes <= 0 || place->is_program)
        return true;
    const void *loaded_id = (const void *)(address + place->bias);
    return kn_object_at(loaded_id, place) && memcmp(loaded_id, id, (size_t)bytes) == 0;
}

static KN_NOINLINE void renew(struct reading *reading, uintptr_t address, kn_reader *read)
{
    struct kn_place place;
    /* The C library passes no buffers, and its debug information is large. */
    Dwfl_Module *module = kn_object_at((void *)address, &place) && !strstr(place.path, "/libc.so")
                              ? kn_elfutils_open(place.path)
                              : NULL;
    const uintptr_t bias = module ? place.bias : 0;
    if (!module || !is_as_loaded(module, &place))
        *reading = (struct reading){0};
    else if (module != reading->module || bias != reading->bias)
        *reading = (struct reading){read(module, bias, address), module, bias, 0};
    if (module)
        kn_elfutils_close();
}

const void *kn_reading(struct kn_map *readings, uint64_t key, uintptr_t address, kn_reader *read)
{
    if (!kn_elfutils_load())
        return NULL;
    const unsigned long long unloads = kn_loader_counts().unloads;
    KN_HOLD_MUTEX(&mutex);
    struct reading *reading = kn_map_get(readings, key);
    if (reading && reading->unloads == unloads)
        return reading->result;
    if (!reading)
        kn_map_put(readings, key, reading = KN_NEW(struct reading));
    renew(reading, address, read);
    reading->unloads = unloads;
    return reading->result;
}
