#include "wrappers/fortran/fortran.h"

#include <string.h>

#include "common/die.h"
#include "wrappers/fortran/variant.h"

/* The installation has modules for the gfortran that built it, whose other flags change nothing. */
static bool is_built_in(const struct kn_variant *variant)
{
    const char *builder = kn_variant_source(variant, "compiler");
    return builder && strcmp(builder, variant->identity) == 0 && !variant->wide_integers &&
           !variant->fixed_kinds;
}

struct kn_fortran kn_fortran_prepare(const struct kn_abi *abi, struct kn_words compiler,
                                     struct kn_words arguments, enum kn_fortran_purpose purpose)
{
    struct kn_variant variant = {.abi = abi, .compiler = compiler};
    kn_variant_read_flags(&variant, arguments, purpose == KN_FORTRAN_LINK);
    variant.identity = kn_variant_ask_identity(&variant);
    if (!variant.identity && purpose == KN_FORTRAN_INSTALL)
        kn_die("cannot run the Fortran compiler %s", compiler.items[0]);
    /* A query still has an answer without the compiler, and running it will tell what is wrong. */
    if (!variant.identity || is_built_in(&variant))
        return (struct kn_fortran){0};
    const char *folder = kn_variant_folder(&variant, purpose == KN_FORTRAN_INSTALL);
    return (struct kn_fortran){folder, kn_variant_libraries(&variant),
                               kn_variant_link_flags(&variant, folder)};
}

struct kn_words kn_fortran_arguments(const struct kn_fortran *fortran, struct kn_words arguments)
{
    struct kn_words words = {0};
    for (size_t i = 0; i < arguments.count; i++) {
        if (kn_word_matches(arguments.items[i],
                            "-lmpifort* -lmpichf* -lfmpich -lmpi_f[79]* -lmpi_mpifh -lmpi_use*"))
            kn_words_extend(&words, fortran->link_flags);
        kn_words_add(&words, arguments.items[i]);
    }
    return words;
}
