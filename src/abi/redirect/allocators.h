/* Libraries that replace malloc(). */
#pragma once

#include "abi/redirect/bare.h"

/* Whether it is one, or comes after one for which the following was done. */
bool kn_may_serve_malloc(const struct link_map *library);

/* For one that has thread-local storage and is not yet relocated. */
void kn_ask_for_static_storage(const struct link_map *library);
