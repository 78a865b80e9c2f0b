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

/* A flag with a value of its own is joined to that by a colon. Those for reals change nothing:
 * other MPIs ignore them, so programs that use them mean 4 bytes by MPI_REAL. */
static const struct {
    const char *patterns;
    int bytes;
} integer_flags[] = {
    {"-fdefault-integer-8 -finteger-4-integer-8 -i8 -integer[-_]size:64", 8},
    {"-fno-default-integer-8 -i4 -integer[-_]size:32", 4},
    {"-i2 -integer[-_]size:16", 2},
};

#define WITH_VALUE "-integer[-_]size -assume -fpscomp -names"
#define FOR_MODULES                                                                                \
    "-standard-semantics -assume:*std_mod_proc_name* -assume:*underscore* -fpscomp:* -names:* "    \
    "-Munixlogical -Mupcase"

/* The size that the flags give the default integer, or 0, and the last flag to do so. */
struct kind {
    int bytes;
    const char *flag;
};

static void read_words(struct kn_words words, struct kind *integer, struct kn_words *kept)
{
    for (size_t i = 0; i < words.count; i++) {
        const char *flag = words.items[i];
        if (*flag != '-')
            continue;
        const char *value = kn_word_matches(flag, WITH_VALUE) ? words.items[++i] : NULL;
        const char *joined = value ? kn_pool_format("%s:%s", flag, value) : flag;
        for (size_t row = 0; row < KN_LENGTH(integer_flags); row++)
            if (kn_word_matches(joined, integer_flags[row].patterns))
                *integer = (struct kind){integer_flags[row].bytes,
                                         value ? kn_pool_format("%s %s", flag, value) : flag};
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
    "KOINE_FORTRAN_KINDS=fixed keeps MPI's at 4, for a program that is written for that"

void kn_variant_read_flags(struct kn_variant *variant, struct kn_words arguments, bool links)
{
    struct kind integer = {0};
    read_words(variant->compiler, &integer, &(struct kn_words){0});
    read_words(arguments, &integer, &variant->flags);
    variant->fixed_kinds = kinds_are_fixed();
    if (variant->fixed_kinds)
        return;
    if (links && !integer.bytes)
        integer = kind_of_objects(arguments);
    if (integer.bytes == 2)
        kn_die("%s means 2-byte integers, which MPI cannot have. " OR_FIXED, integer.flag);
    variant->wide_integers = integer.bytes == 8;
    if (variant->wide_integers && variant->abi != kn_standard_abi)
        kn_die("%s means 8-byte integers, but those of KOINE_ABI=%s have 4; use the standard "
               "ABI. " OR_FIXED,
               integer.flag, variant->abi->name);
}
