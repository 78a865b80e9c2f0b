/* What has been read from the debug information of the objects that are loaded. */
#pragma once

#include "base/map.h"
#include "debug/elfutils.h"

/* Runs with the lock of kn_elfutils_open(). `bias` is the loader's. */
typedef void *kn_reader(Dwfl_Module *module, uintptr_t bias, uintptr_t address);

/* What `read` gave for that key, of the object at `address`. It is read again if another object has
 * taken that one's place. NULL without elfutils, and if the file has been built again. */
const void *kn_reading(struct kn_map *readings, uint64_t key, uintptr_t address, kn_reader *read);
