/* Running the compiler on the modules' sources, which api/generator/fortran has made. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"
#include "wrappers/fortran/variant.h"

#define ARCHIVE "mpifort_modules"
enum { NOT_RUNNABLE = 126, NOT_FOUND = 127 };

/* Returns the exit status. KOINE_FC may lead back to mpifort, which must then not go on for ever.
 */
static int run(const char *script, const char **output)
{
    signal(SIGCHLD, SIG_DFL);
    FILE *stream =
        popen(kn_pool_format("export LC_ALL=C KOINE_FC=false; exec </dev/null; %s", script), "re");
    if (!stream)
        kn_die("cannot start a shell: %s", strerror(errno));
    *output = kn_pool_read(stream);
    int status = pclose(stream);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* Flags that hold a user's code to a style, or say where its modules go. */
#define FOR_USERS_CODE                                                                             \
    "-std=* -pedantic* -Werror* -ffixed-form -nocpp -ffree-line-length-* -fmodule-private -flto* " \
    "-J?*"

/* For a shell in any folder. */
static const char *command_of(const struct kn_variant *variant)
{
    struct kn_words words = {0}, quoted = {0};
    kn_words_extend(&words, variant->compiler);
    kn_words_extend(&words, variant->flags);
    char *folder = get_current_dir_name();
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (kn_word_matches(word, "-J -module -module-dir")) {
            i++;
            continue;
        }
        if (folder && kn_word_matches(word, "[!/-]*/*") && access(word, F_OK) == 0)
            word = kn_pool_format("%s/%s", folder, word);
        if (!kn_word_matches(word, FOR_USERS_CODE))
            kn_words_add(&quoted, kn_word_quote(word));
    }
    free(folder);
    return kn_words_join(quoted, " ");
}

/* The compiler is asked each time, since a script such as Cray's ftn or Spack's runs any. */
const char *kn_variant_ask_identity(const struct kn_variant *variant)
{
    const char *identity;
    int status =
        run(kn_pool_format("exec %s --version 2>/dev/null", command_of(variant)), &identity);
    if (status == NOT_FOUND || status == NOT_RUNNABLE)
        return NULL;
    if (status)
        kn_die("%s --version fails, so there is no telling which modules suit that compiler",
               command_of(variant));
    return identity;
}

const char *kn_variant_source(const struct kn_variant *variant, const char *name)
{
    FILE *file = fopen(
        kn_pool_format("%s/share/koine/fortran/%s/%s", kn_self_prefix(), variant->abi->name, name),
        "re");
    if (!file)
        return NULL;
    const char *text = kn_pool_read(file);
    fclose(file);
    return text;
}

struct kn_words kn_variant_libraries(const struct kn_variant *variant)
{
    return kn_words_split(variant->wide_integers ? ARCHIVE " mpifort_abi_i8" : ARCHIVE, " ");
}

struct kn_words kn_variant_link_flags(const struct kn_variant *variant, const char *folder)
{
    struct kn_words flags = {0}, libraries = kn_variant_libraries(variant);
    kn_words_add(&flags, kn_pool_format("-L%s", folder));
    /* Only the library refers to it: see src/abi/fortran/compiler.h. */
    kn_words_add(&flags, "-Wl,-u,koine_true");
    for (size_t i = 0; i < libraries.count; i++)
        kn_words_add(&flags, kn_pool_format("-l%s", libraries.items[i]));
    return flags;
}

/* Of each <INTEGER:a|b> and <FIXED:a|b>, writes `b` if the variant has that. */
static void write_choosing(FILE *file, const char *text, const struct kn_variant *variant)
{
    for (const char *start; (start = strchr(text, '<'));) {
        const char *first = strchr(start, ':') + 1, *second = strchr(first, '|') + 1;
        const char *end = strchr(second, '>') + 1;
        bool has = start[1] == 'I' ? variant->wide_integers : variant->fixed_kinds;
        fwrite(text, 1, (size_t)(start - text), file);
        fwrite(has ? second : first, 1, (size_t)(has ? end - second : second - first) - 1, file);
        text = end;
    }
    fputs(text, file);
}

static const char *write_file(const char *folder, const char *name, const char *text,
                              const struct kn_variant *variant)
{
    const char *path = kn_pool_format("%s/%s", folder, name);
    FILE *file = fopen(path, "we");
    if (file)
        write_choosing(file, text, variant);
    bool has_failed = !file || ferror(file);
    if ((file && fclose(file) != 0) || has_failed)
        return kn_pool_format("cannot write %s: %s", path, strerror(errno));
    return NULL;
}

/* It names no path, so that the installation can be moved. */
static const char *pkg_config(const struct kn_variant *variant)
{
    const struct kn_abi *abi = variant->abi;
    return kn_pool_format(
        "Name: Koine\nDescription: MPI for one Fortran compiler\nVersion: " KOINE_VERSION
        "\nRequires: koine%s\nCflags: -I${pcfiledir}\nLibs: %s -l%s\n",
        abi == kn_standard_abi ? "" : kn_pool_format("-%s", abi->name),
        kn_words_join(kn_variant_link_flags(variant, "${pcfiledir}"), " "), abi->fortran_library);
}

bool kn_variant_is_complete(const char *folder)
{
    static const char *const names[] = {"mpif.h",       "mpif-ext.h",  "koine_types.mod",
                                        "mpi.mod",      "mpi_f08.mod", ("lib" ARCHIVE ".a"),
                                        "koine-fort.pc"};
    for (size_t i = 0; i < KN_LENGTH(names); i++)
        if (access(kn_pool_format("%s/%s", folder, names[i]), R_OK) != 0)
            return false;
    return true;
}

const char *kn_variant_compile(const struct kn_variant *variant, const char *folder)
{
    static const char *const names[] = {"mpif.h", "mpif-ext.h", "koine_types.F90", "mpi.F90",
                                        "mpi_f08.F90"};
    const char *fault = write_file(folder, "koine-fort.pc", pkg_config(variant), variant);
    for (size_t i = 0; i < KN_LENGTH(names) && !fault; i++) {
        const char *text = kn_variant_source(variant, kn_pool_format("%s.in", names[i]));
        fault = text ? write_file(folder, names[i], text, variant)
                     : kn_pool_format("the installation has no %s.in", names[i]);
    }
    if (fault)
        return fault;
    /* The files are on the disk before their folder gets its name. */
    const char *output;
    int status = run(kn_pool_format("exec 2>&1; cd %s && for name in koine_types mpi mpi_f08; do "
                                    "%s -fPIC -c $name.F90 || exit; done && "
                                    "ar rc lib" ARCHIVE ".a *.o && rm -f *.o *.F90 && sync -- *",
                                    kn_word_quote(folder), command_of(variant)),
                     &output);
    if (status == 0 && kn_variant_is_complete(folder))
        return NULL;
    return kn_pool_format("%s did not compile MPI's modules:\n%.4000s", command_of(variant),
                          output);
}
