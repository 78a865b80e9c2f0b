/* The flags of gfortran, flang, ifx and nvfortran that MPI's interfaces must follow. */
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "wrappers/fortran/variant.h"

enum type { INTEGER, REAL, DOUBLE, TYPES };
enum { ODD = -1 };

/* A flag with a value of its own is joined to that by a colon. */
static const struct {
    const char *patterns;
    enum type type;
    int bytes;
} kind_flags[] = {
    {"-fdefault-integer-8 -finteger-4-integer-8 -i8 -integer[-_]size:64", INTEGER, 8},
    {"-fno-default-integer-8 -i4 -integer[-_]size:32", INTEGER, 4},
    {"-i2 -integer[-_]size:16", INTEGER, ODD},
    {"-fdefault-real-8 -freal-4-real-8 -r8 -Mr8 -autodouble -real[-_]size:64", REAL, 8},
    {"-fno-default-real-8 -r4 -Mnor8 -real[-_]size:32", REAL, 4},
    {"-fdefault-real-1[06] -freal-4-real-1[06] -r16 -real[-_]size:128", REAL, ODD},
    {"-fdefault-double-8 -double[-_]size:64", DOUBLE, 8},
    {"-freal-8-real-* -double[-_]size:128", DOUBLE, ODD},
};

#define WITH_VALUE "-integer[-_]size -real[-_]size -double[-_]size -assume -fpscomp -names"
#define FOR_MODULES                                                                                \
    "-standard-semantics -assume:*std_mod_proc_name* -assume:*underscore* -fpscomp:* -names:* "    \
    "-Munixlogical -Mupcase"

/* The size that the flags give a default kind, or 0, and the last flag to do so. */
struct kind {
    int bytes;
    const char *flag;
};

static void read_words(struct kn_words words, struct kind kinds[TYPES], struct kn_words *kept)
{
    for (size_t i = 0; i < words.count; i++) {
        const char *flag = words.items[i];
        if (*flag != '-')
            continue;
        const char *value = kn_word_matches(flag, WITH_VALUE) ? words.items[++i] : NULL;
        const char *joined = value ? kn_pool_format("%s:%s", flag, value) : flag;
        for (size_t row = 0; row < KN_LENGTH(kind_flags); row++)
            if (kn_word_matches(joined, kind_flags[row].patterns))
                kinds[kind_flags[row].type] = (struct kind){
                    kind_flags[row].bytes, value ? kn_pool_format("%s %s", flag, value) : flag};
        if (!kn_word_matches(joined, FOR_MODULES))
            continue;
        kn_words_add(kept, flag);
        if (value)
            kn_words_add(kept, value);
    }
}

/* Whether it names the common block of api/fortran/common.in that stands for 8-byte integers. */
static bool has_wide_integers(const char *path)
{
    static const char name[] = "koine_integer8";
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    size_t size = (size_t)status.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return false;
    bool found = memmem(bytes, size, name, strlen(name));
    munmap(bytes, size);
    return found;
}

/* Many makefiles give the flag only when they compile. */
static struct kind kind_of_objects(struct kn_words arguments)
{
    for (size_t i = 0; i < arguments.count; i++) {
        const char *path = arguments.items[i];
        bool is_output = i && strcmp(arguments.items[i - 1], "-o") == 0;
        if (!is_output && kn_word_matches(path, "*.o *.a") && has_wide_integers(path))
            return (struct kind){8, path};
    }
    return (struct kind){0};
}

static bool kinds_are_fixed(void)
{
    const char *choice = kn_setting_text(KOINE_FORTRAN_KINDS);
    if (strcasecmp(choice, "fixed") != 0 && strcasecmp(choice, "follow") != 0)
        kn_die("KOINE_FORTRAN_KINDS is \"%s\"; it must be follow or fixed", choice);
    return strcasecmp(choice, "fixed") == 0;
}

#define OR_FIXED                                                                                   \
    "KOINE_FORTRAN_KINDS=fixed keeps MPI's integers and MPI_REAL at 4 bytes and "                  \
    "MPI_DOUBLE_PRECISION at 8, for a program that is written for that"

static void check(const struct kn_variant *variant, const struct kind kinds[TYPES])
{
    for (int type = 0; type < TYPES; type++)
        if (kinds[type].bytes == ODD)
            kn_die("%s gives a default kind a size that MPI's datatypes cannot follow. " OR_FIXED,
                   kinds[type].flag);
    if (variant->wide_reals && strcmp(kinds[REAL].flag, "-fdefault-real-8") == 0 &&
        !kinds[DOUBLE].bytes)
        kn_die("-fdefault-real-8 gives DOUBLE PRECISION 16 bytes, which leaves open what "
               "MPI_DOUBLE_PRECISION is to mean. Add -fdefault-double-8, and MPI_REAL has 8 bytes "
               "too. " OR_FIXED);
    if (variant->wide_integers && variant->abi != kn_standard_abi)
        kn_die("%s means 8-byte integers, but those of KOINE_ABI=%s have 4; use the standard "
               "ABI. " OR_FIXED,
               kinds[INTEGER].flag, variant->abi->name);
}

void kn_variant_read_flags(struct kn_variant *variant, struct kn_words arguments, bool links)
{
    struct kind kinds[TYPES] = {{0}};
    read_words(variant->compiler, kinds, &(struct kn_words){0});
    read_words(arguments, kinds, &variant->flags);
    variant->fixed_kinds = kinds_are_fixed();
    if (variant->fixed_kinds)
        return;
    if (links && !kinds[INTEGER].bytes)
        kinds[INTEGER] = kind_of_objects(arguments);
    variant->wide_integers = kinds[INTEGER].bytes == 8;
    variant->wide_reals = kinds[REAL].bytes == 8;
    check(variant, kinds);
}
