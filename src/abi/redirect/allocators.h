/* Libraries that replace malloc(). */
#pragma once

#include "abi/redirect/bare.h"

bool kn_defines_malloc(const struct link_map *library);

/* For one that has thread-local storage and is not yet relocated. */
void kn_ask_for_static_storage(const struct link_map *library);
