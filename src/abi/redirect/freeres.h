#pragma once

#include "abi/redirect/bare.h"

/* For each library that is loaded at the start. */
void kn_look_for_freeres(const struct link_map *library);

/* Once, after those. If a preloaded one calls __libc_freeres(), keeps that from freeing what the
 * loader has allocated for this module. */
void kn_prepare_for_freeres(void);
