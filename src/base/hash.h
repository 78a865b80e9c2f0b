#pragma once

#include "base/compiler.h"

/* Adds a number to a hash. Each bit of either changes about half of the result's. */
KN_INLINE uint64_t kn_hash_number(uint64_t hash, uint64_t number)
{
    for (int round = 0; round < 2; round++) {
        hash = (hash ^ number) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}
