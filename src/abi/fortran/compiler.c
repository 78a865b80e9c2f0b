/* Refuses a program whose integers are not those of the procedures that it would call. mpif.h and
 * the modules leave a common block in each object, whose name has the size of their integers. */
#include "abi/fortran/compiler.h"

#include <dlfcn.h>
#include <link.h>

#if KN_FOREIGN
/* For a program that another MPI's wrapper built. */
int64_t koine_true = 1;
#endif

/* A name with an underscore, as compilers spell it. */
#define MARK(lower, upper)                                                                         \
    KN_EXPORT __attribute__((weak)) extern char lower[], lower##_[], lower##__[], upper[];         \
    static const char *find_##lower(void)                                                          \
    {                                                                                              \
        return lower##_ ? lower##_ : (lower) ? (lower) : lower##__ ? lower##__ : (upper);          \
    }
MARK(koine_integer4, KOINE_INTEGER4)
MARK(koine_integer8, KOINE_INTEGER8)

/* Whether the library for 8-byte integers has taken over this one's names. */
static bool calls_are_wide(void)
{
#if KN_FOREIGN
    return false;
#else
    KN_EXPORT extern void pmpi_status_f2f08_(void), KOINE_plain_Status_f2f08(void);
    /* The compiler takes it that two functions have two addresses. */
    kn_function volatile bound = pmpi_status_f2f08_;
    return bound != KOINE_plain_Status_f2f08;
#endif
}

static size_t size_of_block(const char *block, const char **file)
{
    Dl_info place;
    void *symbol;
    if (!block || !dladdr1(block, &place, &symbol, RTLD_DL_SYMENT) || !symbol)
        return 0;
    *file = place.dli_fname;
    return ((const ElfW(Sym) *)symbol)->st_size;
}

KN_AT_LOAD void check_integers(void)
{
    const char *narrow_file, *wide_file;
    size_t narrow = size_of_block(find_koine_integer4(), &narrow_file);
    size_t wide = size_of_block(find_koine_integer8(), &wide_file);
    if (narrow == sizeof(int64_t))
        kn_f_fatal(
            "%s was compiled with 8-byte default integers, but with the mpif.h for 4-byte "
            "ones; give mpifort the flag, such as -fdefault-integer-8, or put it in KOINE_FC",
            narrow_file);
    if (narrow && (wide || calls_are_wide()))
        kn_f_fatal("%s calls MPI from Fortran with 4-byte integers, but the program is also built "
                   "for 8-byte ones; all of it must be compiled and linked with the same flags",
                   narrow_file);
    if (wide && !calls_are_wide())
        kn_f_fatal("%s was compiled with 8-byte default integers, but linked for 4-byte ones; give "
                   "mpifort the flag, such as -fdefault-integer-8, when it links too",
                   wide_file);
}
