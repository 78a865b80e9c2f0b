/* The program and its libraries, as files. None of this needs elfutils. */
#pragma once

#include <limits.h>

#include "base/compiler.h"

struct kn_place {
    char path[PATH_MAX]; /* absolute, if the object is a file */
    uintptr_t bias;      /* what the loader has added to the file's addresses */
    bool is_program;
};

/* The object that is loaded at `address`, if any. Allocates nothing. */
bool kn_object_at(const void *address, struct kn_place *place);

/* The same, but quicker. */
bool kn_object_bias(const void *address, uintptr_t *bias);

/* A descriptor, or -1. The running program is found even if it has been built again since; a
 * library that has been is not. */
int kn_object_open(const char *path);

/* For a command that resolves another process's sites: files are from now on opened as that process
 * sees them, which may be in a container. */
void kn_objects_see_as(int pid);

/* The symbol of the function that has this address in the file. */
bool kn_object_symbol(const char *path, uintptr_t address, char *name, size_t size);
