/* Where compiled modules are kept. A variant is compiled in a temporary folder, which is then
 * renamed, so a folder with its final name is whole, also where locks do not reach other nodes. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "common/self.h"
#include "common/sysfs_files.h"
#include "wrappers/fortran/variant.h"

/* In the order in which they are searched. */
enum place { INSTALLATION, SETTING, HOME, TEMPORARY, PLACES };
/* How root's folders appear in a user namespace, and on some NFS mounts. */
enum { UNMAPPED_USER = 65534 };
enum { ABANDONED_SECONDS = 24 * 60 * 60 };

/* The compiler's folder is left out, so that an admin's modules serve under any PATH. Its file's
 * name stays, since --version does not tell a cross compiler. */
static const char *name_of(const struct kn_variant *variant)
{
    struct utsname system;
    kn_must(uname(&system), "ask for the machine's type");
    struct kn_words key = {0};
    for (size_t i = 0; i < variant->compiler.count; i++) {
        char *word = kn_pool_copy(variant->compiler.items[i]);
        kn_words_add(&key, *word == '-' ? word : basename(word));
    }
    kn_words_extend(&key, variant->flags);
    kn_words_add(&key, variant->identity);
    kn_words_add(&key, system.machine);
    kn_words_add(&key, KOINE_VERSION);
    kn_words_add(&key, kn_variant_source(variant, "digest") ?: "");
    uint64_t hash = 0;
    for (const char *letter = kn_words_join(key, "\n"); *letter; letter++)
        hash = kn_hash_number(hash, (unsigned char)*letter);
    return kn_pool_format("%s%s%s-%016" PRIx64, variant->abi->name,
                          variant->wide_integers ? "-i8" : "", variant->fixed_kinds ? "-fixed" : "",
                          hash);
}

/* NULL if there is none. */
static const char *path_of(enum place place)
{
    const char *chosen = kn_setting_text(KOINE_FORTRAN_CACHE);
    const char *cache = kn_env("XDG_CACHE_HOME"), *home = kn_env("HOME");
    switch (place) {
    case INSTALLATION:
        return kn_pool_format("%s/lib/koine/fortran", kn_self_prefix());
    case SETTING:
        return *chosen ? chosen : NULL;
    case HOME:
        return cache  ? kn_pool_format("%s/koine/fortran", cache)
               : home ? kn_pool_format("%s/.cache/koine/fortran", home)
                      : NULL;
    default:
        return kn_pool_format("%s/koine-fortran-%u", kn_env("TMPDIR") ?: "/tmp", geteuid());
    }
}

static bool has_trusted_owner(const struct stat *status)
{
    struct stat installation;
    return status->st_uid == geteuid() || status->st_uid == 0 ||
           (stat(kn_self_prefix(), &installation) == 0 && status->st_uid == installation.st_uid);
}

/* A group with the user's own number is the user's alone, as on most systems with umask 002. */
static bool others_may_write(const struct stat *status)
{
    bool is_own_group = status->st_gid == getegid() && getegid() == geteuid();
    return status->st_mode & S_IWOTH || (status->st_mode & S_IWGRP && !is_own_group);
}

/* Modules go into programs, so no other user may be able to put any there, or replace the folder.
 */
static bool is_protected(const char *path, const char *resolved)
{
    struct stat link, status;
    if (lstat(path, &link) != 0 || !has_trusted_owner(&link) || stat(resolved, &status) != 0 ||
        !has_trusted_owner(&status) || others_may_write(&status))
        return false;
    for (char *above = kn_pool_copy(resolved); strcmp(above, "/") != 0;) {
        above = dirname(above);
        if (stat(above, &status) != 0 ||
            !(has_trusted_owner(&status) || status.st_uid == UNMAPPED_USER) ||
            (others_may_write(&status) && !(status.st_mode & S_ISVTX)))
            return false;
    }
    return true;
}

/* The place's whole path, or NULL if it is not there or not to be used. */
static const char *open_place(enum place place, bool creates)
{
    const char *path = path_of(place);
    if (path && creates)
        kn_make_folders_above(kn_pool_format("%s/", path), place <= SETTING ? 0755 : 0700);
    char resolved[PATH_MAX];
    if (!path || !realpath(path, resolved))
        return NULL;
    if (place == INSTALLATION || is_protected(path, resolved))
        return kn_pool_copy(resolved);
    if (place == SETTING)
        kn_die(
            "KOINE_FORTRAN_CACHE is %s, which other users could change; it must belong to you, "
            "root or Koine's owner, so must the folders above, and nobody else may write to them",
            path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

static void remove_folder(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* What an interrupted command has left. A newer one may be another node's work. */
static void remove_abandoned(const char *cache)
{
    struct kn_words folders = kn_sysfs_paths(cache, ".compiling-??????");
    struct stat status;
    for (size_t i = 0; i < folders.count; i++)
        if (lstat(folders.items[i], &status) == 0 &&
            time(NULL) - status.st_mtime > ABANDONED_SECONDS)
            remove_folder(folders.items[i]);
}

static void compile_into(const struct kn_variant *variant, char *temporary, const char *folder)
{
    const char *fault = kn_variant_compile(variant, temporary);
    if (!fault && !kn_variant_is_complete(folder)) {
        if (access(folder, F_OK) == 0 && !kn_variant_is_complete(folder))
            remove_folder(folder);
        if (chmod(temporary, 0755) != 0 || rename(temporary, folder) != 0)
            fault = kn_pool_format("cannot make %s: %s", folder, strerror(errno));
    }
    remove_folder(temporary);
    if (fault && !kn_variant_is_complete(folder))
        kn_die("%s", fault);
}

/* Returns NULL if the place cannot be written to. */
static const char *fill(const struct kn_variant *variant, enum place place, const char *name)
{
    mode_t mask = umask(022);
    const char *cache = open_place(place, true);
    const char *folder = cache ? kn_pool_format("%s/%s", cache, name) : NULL;
    int lock =
        cache ? open(kn_pool_format("%s/.lock", cache), O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    /* It only spares the other jobs of a make the same work, so it may fail. */
    if (lock >= 0)
        flock(lock, LOCK_EX);
    if (cache && !kn_variant_is_complete(folder)) {
        remove_abandoned(cache);
        char *temporary = kn_pool_format("%s/.compiling-XXXXXX", cache);
        if (mkdtemp(temporary))
            compile_into(variant, temporary, folder);
        else
            folder = NULL;
    }
    if (lock >= 0)
        close(lock);
    umask(mask);
    return folder;
}

const char *kn_variant_folder(const struct kn_variant *variant, bool installs)
{
    const char *name = name_of(variant);
    enum place end = installs ? SETTING : PLACES;
    for (enum place place = INSTALLATION; place < end; place++) {
        const char *cache = open_place(place, false);
        const char *folder = cache ? kn_pool_format("%s/%s", cache, name) : NULL;
        if (folder && kn_variant_is_complete(folder))
            return folder;
    }
    for (enum place place = installs ? INSTALLATION : SETTING; place < end; place++) {
        const char *folder = fill(variant, place, name);
        if (folder)
            return folder;
    }
    if (installs)
        kn_die("cannot write to %s", path_of(INSTALLATION));
    kn_die("there is nowhere to keep MPI's modules for %s: your cache folder and %s cannot be "
           "written to, or other users could change them; name a folder in KOINE_FORTRAN_CACHE",
           variant->compiler.items[0], path_of(TEMPORARY));
}
