/* One compilation of the modules, and all that it depends on. */
#pragma once

#include "common/words.h"
#include "wrappers/abi.h"

struct kn_variant {
    const struct kn_abi *abi;
    struct kn_words compiler;
    /* What it prints for --version. */
    const char *identity;
    /* Those of the user's flags that change the names of module procedures, or .TRUE. */
    struct kn_words flags;
    /* Whether MPI's INTEGER and LOGICAL have 8 bytes. */
    bool wide_integers;
    /* They have 4, whatever the compiler's have. */
    bool fixed_kinds;
};

/* Sets the kinds and `flags` from the compiler's words and its `arguments`, and if `links` also
 * from the objects among those. Ends the command on kinds that cannot work. */
void kn_variant_read_flags(struct kn_variant *variant, struct kn_words arguments, bool links);

/* NULL if there is no such compiler. */
const char *kn_variant_ask_identity(const struct kn_variant *variant);
/* A file from which the modules of its ABI are made, or NULL. */
const char *kn_variant_source(const struct kn_variant *variant, const char *name);
/* What to link with the modules, as -l takes it. */
struct kn_words kn_variant_libraries(const struct kn_variant *variant);
struct kn_words kn_variant_link_flags(const struct kn_variant *variant, const char *folder);

/* Fills an empty folder. Returns NULL, or what went wrong. */
const char *kn_variant_compile(const struct kn_variant *variant, const char *folder);
/* Whether the folder has all its files. A cleaner of old files may have taken some. */
bool kn_variant_is_complete(const char *folder);

/* The variant's folder in the installation or in a cache, which is filled if need be. */
const char *kn_variant_folder(const struct kn_variant *variant, bool installs);
