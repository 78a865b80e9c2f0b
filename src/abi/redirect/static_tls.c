/* With an audit module, the loader fixes the size of static thread-local storage before it loads
 * the program's libraries. One that needs much, as jemalloc and ThreadSanitizer do, then fails to
 * load. Only a tunable makes more room, and at the cost of every thread's stack. So a process that
 * turns out to need it starts again with it, before any of its code has run. */
#include "abi/redirect/allocators.h"
#include "abi/redirect/restart.h"

#define VARIABLE "GLIBC_TUNABLES="
#define TUNABLE "glibc.rtld.optional_static_tls="

/* Bytes: what fits without the tunable, and what is left for libraries that come later. */
enum { ALWAYS_FITS = 1024, SPARE = 2048 };
/* What an old loader can spare beyond the first. */
enum { OLD_LOADERS_EXTRA = 256 };
/* The loader has no static storage for a library that asks for more. */
enum { LARGEST_ALIGNMENT = 64 };

/* The bytes include what aligning them may take. */
struct storage {
    size_t bytes, alignment;
};

static struct storage storage_of(const char *path)
{
    static ElfW(Ehdr) file;
    static ElfW(Phdr) segments[32];
    struct storage storage = {0};
    long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0)
        return storage;
    if (read_at(fd, &file, sizeof file, 0) && file.e_phnum <= KN_LENGTH(segments) &&
        read_at(fd, segments, (long)(file.e_phnum * sizeof *segments), file.e_phoff))
        for (int i = 0; i < file.e_phnum; i++)
            if (segments[i].p_type == PT_TLS)
                storage = (struct storage){segments[i].p_memsz + segments[i].p_align,
                                           segments[i].p_align};
    system_call(SYS_close, fd, 0, 0, 0);
    return storage;
}

/* Decimal, or hexadecimal after 0x. */
static size_t number_at(const char *text)
{
    const char *hexadecimal = after(text, "0x");
    size_t number = 0;
    for (text = hexadecimal ?: text; *text && *text != ':'; text++)
        number = number * (hexadecimal ? 16 : 10) + (*text & 15) + (*text > '9' ? 9 : 0);
    return number;
}

/* The last mention counts. */
static size_t bytes_granted(const char *tunables)
{
    size_t bytes = 0;
    for (; *tunables; tunables++)
        if (after(tunables, TUNABLE))
            bytes = number_at(after(tunables, TUNABLE));
    return bytes;
}

/* Returns true if there is room, and false if the process cannot start again. */
static bool make_room(size_t bytes)
{
    const char *tunables = kn_variable(VARIABLE);
    const size_t length = length_of(tunables);
    if (bytes <= bytes_granted(tunables))
        return true;

    char digits[24], *first = &digits[sizeof digits - 1];
    *first = '\0';
    for (size_t rest = bytes + SPARE; rest; rest /= 10)
        *--first = (char)('0' + rest % 10);
    char setting[sizeof VARIABLE + length + sizeof TUNABLE + sizeof digits];
    append(append(append(append(setting, VARIABLE), tunables), length ? ":" TUNABLE : TUNABLE),
           first);
    kn_restart((char *[]){setting, NULL});
    return false;
}

static size_t needed;

/* Such a library may well work without static storage, so it is given that only where that can
 * neither fail to load nor end the redirection. */
static void offer_room(const struct link_map *library)
{
    const struct storage storage = storage_of(library->l_name);
    if (!storage.bytes || storage.alignment > LARGEST_ALIGNMENT)
        return;
    static size_t offered_by_old_loader;
    size_t *sum = kn_loader_is_old ? &offered_by_old_loader : &needed;
    const size_t total = *sum + storage.bytes;
    if (kn_loader_is_old ? total <= OLD_LOADERS_EXTRA : total <= ALWAYS_FITS || make_room(total)) {
        kn_ask_for_static_storage(library);
        *sum = total;
    }
}

void kn_make_room_for(const struct link_map *library)
{
    const ElfW(Dyn) *flags = dynamic_entry(library, DT_FLAGS);
    if (!flags || !(flags->d_un.d_val & DF_STATIC_TLS)) {
        if (kn_may_serve_malloc(library))
            offer_room(library);
        return;
    }
    needed += storage_of(library->l_name).bytes;
    if (needed <= ALWAYS_FITS)
        return;
    /* An old loader may lack the tunable, and calls such an allocator before that can run. */
    if (kn_loader_is_old)
        kn_restart_without_module();
    make_room(needed);
}
