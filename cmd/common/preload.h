/* The checker learns the heap's blocks from a module, which a rank has to have preloaded. */
#pragma once

#include "common/words.h"

/* The value for LD_PRELOAD, or NULL if a rank with that environment needs no other. */
const char *kn_preload_for_checker(struct kn_words environment);
