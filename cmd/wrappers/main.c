/* mpicc, mpicxx and mpifort: run the compiler with Koine's flags, or say what those flags are. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings_file.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"
#include "common/words.h"
#include "wrappers/abi.h"
#include "wrappers/fortran/fortran.h"

enum { LANGUAGE_C, LANGUAGE_CXX, LANGUAGE_FORTRAN };

/* Each language is a binary of its own, so that a symbolic link to it under any name keeps its
 * language. */
static const struct language {
    const char *name, *compiler, *compiler_flag;
    enum kn_setting compiler_setting;
    const char *compiler_variables, *flags_variables;
} languages[] = {
    [LANGUAGE_C] = {"C", "cc", "-cc=", KOINE_CC, "MPICH_CC OMPI_CC", "OMPI_CPPFLAGS OMPI_CFLAGS"},
    [LANGUAGE_CXX] = {"C++", "c++", "-cxx=", KOINE_CXX, "MPICH_CXX OMPI_CXX",
                      "OMPI_CPPFLAGS OMPI_CXXFLAGS"},
    [LANGUAGE_FORTRAN] = {"Fortran", "gfortran", "-fc=", KOINE_FC, "MPICH_FC OMPI_FC",
                          "OMPI_FCFLAGS"},
};

static const struct language *const language = &languages[KN_WRAPPER_LANGUAGE];

enum part {
    COMPILER = 1 << 0,
    COMPILE_FLAGS = 1 << 1,
    ARGUMENTS = 1 << 2,
    LINK_FLAGS = 1 << 3,
    INCLUDE_FOLDER = 1 << 4,
    LIBRARY_FOLDER = 1 << 5,
    LIBRARY_NAME = 1 << 6,
    VERSION = 1 << 7,
    PKG_CONFIG_PATH = 1 << 8,
    COMMAND = COMPILER | COMPILE_FLAGS | ARGUMENTS | LINK_FLAGS,
};

static const struct query {
    const char *spellings;
    unsigned parts;
    const char *help;
} queries[] = {
    {"-show -showme -link-info -link_info", COMMAND, "the whole command"},
    {"-compile-info -compile_info", COMMAND & ~LINK_FLAGS, "the command without link flags"},
    {"-showme:compile -show-compile-info", COMPILE_FLAGS, "the flags for compiling"},
    {"-showme:link -show-link-info", LINK_FLAGS, "the flags for linking"},
    {"-showme:command", COMPILER, "the compiler"},
    {"-showme:incdirs", INCLUDE_FOLDER, "the folder of mpi.h"},
    {"-showme:libdirs", LIBRARY_FOLDER, "the folder of the library"},
    {"-showme:libs", LIBRARY_NAME, "the name of the library"},
    {"-showme:pkg-config", PKG_CONFIG_PATH, "the folders for PKG_CONFIG_PATH"},
    {"-showme:version", VERSION, "Koine's version"},
};

struct request {
    const struct kn_abi *abi;
    struct kn_words compiler, arguments;
    unsigned shown; /* the parts that a query asks for */
    bool echo, installs_modules;
    struct kn_fortran fortran;
};

static struct kn_words words_in_variables(const char *names)
{
    struct kn_words words = {0};
    struct kn_words list = kn_words_split(names, " ");
    for (size_t i = 0; i < list.count; i++)
        kn_words_extend(&words, kn_words_split(getenv(list.items[i]), KN_BLANKS));
    return words;
}

static struct kn_words default_compiler(void)
{
    if (kn_settings_file_check() != MPI_SUCCESS)
        kn_die("%s", kn_fault());
    struct kn_words compiler =
        kn_words_split(kn_setting_text(language->compiler_setting), KN_BLANKS);
    struct kn_words names = kn_words_split(language->compiler_variables, " ");
    for (size_t i = 0; i < names.count && !compiler.count; i++)
        compiler = words_in_variables(names.items[i]);
    return compiler.count ? compiler : kn_words_split(language->compiler, " ");
}

static unsigned parts_asked_by(const char *argument)
{
    const char *flag = argument + (strncmp(argument, "--", 2) == 0);
    for (size_t i = 0; i < KN_LENGTH(queries); i++)
        if (kn_word_matches(flag, queries[i].spellings))
            return queries[i].parts;
    if (kn_word_matches(flag, "-showme:*"))
        kn_die("%s is not a query; see %s --help", argument, program_invocation_short_name);
    return 0;
}

static struct request parse(char **arguments)
{
    struct request request = {.compiler = default_compiler()};
    size_t flag_length = strlen(language->compiler_flag);
    for (; *arguments; arguments++) {
        unsigned parts = parts_asked_by(*arguments);
        if (parts)
            request.shown |= parts;
        else if (strncmp(*arguments, language->compiler_flag, flag_length) == 0)
            request.compiler = kn_words_split(*arguments + flag_length, KN_BLANKS);
        else if (strcmp(*arguments, "-echo") == 0)
            request.echo = true;
        else if (language == &languages[LANGUAGE_FORTRAN] &&
                 strcmp(*arguments, "-install-modules") == 0)
            request.installs_modules = true;
        else if (strcmp(*arguments, "-mpi-abi") == 0)
            request.abi = kn_standard_abi;
        else
            kn_words_add(&request.arguments, *arguments);
    }
    if (request.installs_modules)
        request.shown = INCLUDE_FOLDER;
    if (!request.abi)
        request.abi = kn_abi_from_setting();
    if (!request.compiler.count)
        kn_die("%s needs the name of a compiler", language->compiler_flag);
    return request;
}

static bool any_matches(struct kn_words words, const char *patterns)
{
    for (size_t i = 0; i < words.count; i++)
        if (kn_word_matches(words.items[i], patterns))
            return true;
    return false;
}

static unsigned parts_wanted(const struct request *request)
{
    unsigned parts = request->shown ? request->shown : COMMAND;
    if (parts != COMMAND)
        return parts;
    if (any_matches(request->arguments, "-c -S -E -M -MM -fsyntax-only"))
        return COMMAND & ~LINK_FLAGS;
    /* With no input, as in `mpicc -v`, a library would make the compiler link an empty program. */
    if (!request->shown && !any_matches(request->arguments, "[!-]* - -l* -Wl,*"))
        return COMPILER | ARGUMENTS;
    return COMMAND;
}

static void prepare_fortran(struct request *request, unsigned parts)
{
    if (language != &languages[LANGUAGE_FORTRAN] || !(parts & ~(COMPILER | ARGUMENTS | VERSION)))
        return;
    struct kn_words flags = words_in_variables(language->flags_variables);
    kn_words_extend(&flags, request->arguments);
    request->fortran = kn_fortran_prepare(request->abi, request->compiler, flags,
                                          request->installs_modules ? KN_FORTRAN_INSTALL
                                          : parts & LINK_FLAGS      ? KN_FORTRAN_LINK
                                                                    : KN_FORTRAN_COMPILE);
    if (parts & LINK_FLAGS)
        request->arguments = kn_fortran_arguments(&request->fortran, request->arguments);
}

static void add_libraries(struct kn_words *words, const struct kn_abi *abi, const char *flag)
{
    if (language == &languages[LANGUAGE_FORTRAN])
        kn_words_add(words, kn_pool_format("%s%s", flag, abi->fortran_library));
    kn_words_add(words, kn_pool_format("%s%s", flag, abi->c_library));
}

/* These go before the user's flags: the folders, so that -lmpi finds no other MPI, and the kind of
 * run path, so that the user can choose the other. The standard ABI's folder comes later, since it
 * may be such as /usr/local/lib. */
static void add_first_link_flags(struct kn_words *words, const struct kn_abi *abi,
                                 const char *folder)
{
    if (abi != kn_standard_abi) {
        /* An RPATH, unlike a RUNPATH, also serves the libraries that the program needs. */
        kn_words_add(words, "-Wl,--disable-new-dtags");
        kn_words_add(words, kn_pool_format("-L%s", folder));
    }
    kn_words_add(words, kn_pool_format("-L%s/lib/koine/link/%s", kn_self_prefix(), abi->name));
}

static void add_link_flags(struct kn_words *words, const struct kn_abi *abi, const char *folder)
{
    kn_words_extend(words, words_in_variables("OMPI_LDFLAGS"));
    if (abi == kn_standard_abi)
        kn_words_add(words, kn_pool_format("-L%s", folder));
    kn_words_add(words, kn_pool_format("-Wl,-rpath,%s", folder));
    add_libraries(words, abi, "-l");
    kn_words_extend(words, words_in_variables("OMPI_LIBS"));
}

static struct kn_words assemble(const struct request *request, unsigned parts)
{
    const struct kn_abi *abi = request->abi;
    const char *include_folder = kn_pool_format("%s/%s", kn_self_prefix(), abi->include_folder);
    const char *library_folder = kn_pool_format("%s/%s", kn_self_prefix(), abi->library_folder);
    const char *modules = request->fortran.folder;
    struct kn_words words = {0};
    if (parts & COMPILER)
        kn_words_extend(&words, request->compiler);
    if (parts & COMPILE_FLAGS) {
        if (modules)
            kn_words_add(&words, kn_pool_format("-I%s", modules));
        kn_words_add(&words, kn_pool_format("-I%s", include_folder));
        if (abi->series && language != &languages[LANGUAGE_FORTRAN])
            kn_words_add(&words, kn_pool_format("-DKOINE_ABI_SERIES=%d", abi->series));
        kn_words_extend(&words, words_in_variables(language->flags_variables));
    }
    if (parts & LINK_FLAGS)
        add_first_link_flags(&words, abi, library_folder);
    if (parts & ARGUMENTS)
        kn_words_extend(&words, request->arguments);
    if (parts & LINK_FLAGS) {
        kn_words_extend(&words, request->fortran.link_flags);
        add_link_flags(&words, abi, library_folder);
    }
    /* For CMake; see link_names.cmake. */
    if (parts == LINK_FLAGS)
        kn_words_add(&words, "-lkoine_link");
    if (parts & (INCLUDE_FOLDER | LIBRARY_FOLDER) && modules)
        kn_words_add(&words, modules);
    if (parts & INCLUDE_FOLDER)
        kn_words_add(&words, include_folder);
    if (parts & LIBRARY_FOLDER)
        kn_words_add(&words, library_folder);
    if (parts & LIBRARY_NAME) {
        kn_words_extend(&words, request->fortran.libraries);
        add_libraries(&words, abi, "");
    }
    if (parts & PKG_CONFIG_PATH)
        kn_words_add(&words, kn_pool_format("%s%s%s/lib/pkgconfig", modules ?: "",
                                            modules ? ":" : "", kn_self_prefix()));
    return words;
}

/* CMake reads a folder with a space only as -I"folder", so double quotes are used where safe. */
static void print_word(const char *word)
{
    const char *quoted = kn_word_quote(word);
    if (quoted == word || strpbrk(word, "\"$`\\!")) {
        fputs(quoted, stdout);
        return;
    }
    int flag = kn_word_matches(word, "-[IL]*") ? 2 : kn_word_matches(word, "-Wl,*") ? 4 : 0;
    printf("%.*s\"%s\"", flag, word, word + flag);
}

static void print_words(struct kn_words words)
{
    for (size_t i = 0; i < words.count; i++) {
        print_word(words.items[i]);
        putchar(i + 1 < words.count ? ' ' : '\n');
    }
}

static void print_help(void)
{
    printf("Usage: %s [FLAG]... [COMPILER'S ARGUMENT]...\n"
           "Runs the %s compiler with Koine's flags.\n\n",
           program_invocation_short_name, language->name);
    const char *row = "  %-39s %s%s\n";
    printf(row, kn_pool_format("%sCOMPILER", language->compiler_flag), "run this; also set by ",
           kn_settings[language->compiler_setting].name);
    printf(row, "-echo", "print the command, and run it", "");
    printf(row, "-mpi-abi", "use the standard ABI, whatever is in ", kn_settings[KOINE_ABI].name);
    if (language == &languages[LANGUAGE_FORTRAN])
        printf(row, "-install-modules", "compile the modules into the installation, for all users",
               "");
    for (size_t i = 0; i < KN_LENGTH(queries); i++)
        printf(row, kn_words_join(kn_words_split(queries[i].spellings, " "), ", "), "print ",
               queries[i].help);
    puts("\nThe compiler's own help follows.\n");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        print_help();
    struct request request = parse(argv + (argc > 0));
    unsigned parts = parts_wanted(&request);
    prepare_fortran(&request, parts);
    struct kn_words words = assemble(&request, parts);
    if (request.shown & VERSION || (argc == 2 && strcmp(argv[1], "-v") == 0))
        printf("%s: Koine %s (Language: %s)\n", program_invocation_short_name, KOINE_VERSION,
               language->name);
    if (request.shown || request.echo)
        print_words(words);
    kn_must(fflush(stdout), "write to standard output");
    if (request.shown)
        return EXIT_SUCCESS;
    execvp(words.items[0], words.items);
    kn_die("cannot run the %s compiler %s: %s; name another with %sCOMPILER", language->name,
           words.items[0], strerror(errno), language->compiler_flag);
}
