/* Starting the process again, before any of its code has run. */
#pragma once

#include "abi/redirect/bare.h"

/* The value of a variable, whose name is given with its "=". It is "" if there is none. */
const char *kn_variable(const char *name);

/* Where the loader is mapped, or 0 if it was itself run as the command. */
uintptr_t kn_loader_base(void);

/* Each change is NAME=value, or NAME= to unset it, and the list ends with NULL. Returns if it
 * cannot be done. */
void kn_restart(char *const *changes);

/* Whether the loader is that of glibc before 2.35, without RHEL's corrections. */
extern bool kn_loader_is_old;

/* Restarts with this module's folders in LD_LIBRARY_PATH, in place of the module itself. */
void kn_restart_without_module(void);

/* See static_tls.c. */
void kn_make_room_for(const struct link_map *library);
