/* The file <service>-<family> holds the publisher's host on one line; its scope, job and allocation
 * on the next; and then the port. The publisher keeps it locked, so one that a killed process has
 * left is known for what it is. Locks may not be seen between hosts, so only this host's files are
 * judged by them. */
#include "dynamic/name_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/settings.h"
#include "dynamic/port.h"
#include "transport/foreign.h"

enum { HASH_DIGITS = 16, FILE_NAME_BYTES = 2 * HASH_DIGITS + 2 };

struct record {
    uint64_t scope, job, allocation;
    bool is_of_this_host;
    int64_t time;
    char port[MPI_MAX_PORT_NAME];
};

static void name_own_file(uint64_t service, char file[FILE_NAME_BYTES])
{
    sprintf(file, "%016" PRIx64 "-%016" PRIx64, service, kn_job_family().id);
}

/* The folder may be any of the user's, with other files in it. */
static bool is_name_file(const char *file)
{
    static const char digits[] = "0123456789abcdef";
    return strlen(file) == FILE_NAME_BYTES - 1 && strspn(file, digits) == HASH_DIGITS &&
           file[HASH_DIGITS] == '-' && strspn(file + HASH_DIGITS + 1, digits) == HASH_DIGITS;
}

/* Returns NULL if it cannot be opened, and describes that. */
static DIR *open_folder(bool create)
{
    char path[PATH_MAX];
    const char *chosen = kn_setting_text(KOINE_NAME_DIRECTORY);
    snprintf(path, sizeof path, *chosen ? "%s/" : "%s/.koine/names/",
             *chosen ? chosen : kn_env("HOME") ?: ".");
    if (create)
        kn_make_folders_above(path, S_IRWXU);
    DIR *folder = opendir(path);
    if (!folder)
        kn_describe_fault("%s cannot be opened: %s", path, strerror(errno));
    return folder;
}

/* False if the file is unfinished, or has been left behind; then it is removed. */
static bool read_file(DIR *folder, const char *file, struct record *record)
{
    int fd = openat(dirfd(folder), file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct utsname system;
    char text[sizeof system.nodename + 64 + MPI_MAX_PORT_NAME] = "";
    struct stat status;
    struct flock lock = {.l_type = F_RDLCK};
    ssize_t bytes = fstat(fd, &status) == 0 ? read(fd, text, sizeof text - 1) : -1;
    bool is_unlocked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
    close(fd);
    char *rest = text, *host = strsep(&rest, "\n");
    if (bytes < 1 || !rest || !*rest || text[bytes - 1] != '\n')
        return false;
    uname(&system);
    record->is_of_this_host = strcmp(host, system.nodename) == 0;
    if (is_unlocked && record->is_of_this_host) {
        unlinkat(dirfd(folder), file, 0);
        return false;
    }
    text[bytes - 1] = '\0';
    record->scope = strtoull(rest, &rest, 16);
    record->job = strtoull(rest, &rest, 16);
    record->allocation = strtoull(rest, &rest, 16);
    if (*rest != '\n')
        return false;
    snprintf(record->port, sizeof record->port, "%s", rest + 1);
    record->time = status.st_mtim.tv_sec * KN_SECOND + status.st_mtim.tv_nsec;
    return true;
}

/* Nobody looks up the names of a job that was killed, so the next to publish clears them away. */
static void remove_stale_files(DIR *folder)
{
    static bool is_done;
    struct record record;
    for (const struct dirent *file; !is_done && (file = readdir(folder));)
        if (is_name_file(file->d_name))
            read_file(folder, file->d_name, &record);
    is_done = true;
}

static bool write_file(int fd, const char *port, enum kn_name_scope scope)
{
    struct utsname system;
    uname(&system);
    /* Where the file system has no locks, readers find that out too. */
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    return dprintf(fd, "%s\n%x %" PRIx64 " %" PRIx64 "\n%s\n", system.nodename, scope, kn_job.id,
                   kn_allocation_id(), port) > 0 &&
           fdatasync(fd) == 0;
}

int kn_name_file_create(uint64_t service, const char *port, enum kn_name_scope scope, int *fd)
{
    *fd = -1;
    DIR *folder = open_folder(true);
    if (!folder)
        return MPI_ERR_OTHER;
    remove_stale_files(folder);
    char file[FILE_NAME_BYTES];
    name_own_file(service, file);
    int rc = MPI_SUCCESS;
    *fd = openat(dirfd(folder), file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd < 0 || !write_file(*fd, port, scope)) {
        rc = errno == EEXIST ? MPI_ERR_SERVICE : MPI_ERR_OTHER;
        kn_describe_fault("its file cannot be written: %s", strerror(errno));
        if (*fd >= 0) {
            close(*fd);
            unlinkat(dirfd(folder), file, 0);
        }
        *fd = -1;
    }
    closedir(folder);
    return rc;
}

bool kn_name_file_remove(uint64_t service)
{
    char file[FILE_NAME_BYTES];
    name_own_file(service, file);
    DIR *folder = open_folder(false);
    if (!folder)
        return false;
    bool was_there = unlinkat(dirfd(folder), file, 0) == 0;
    closedir(folder);
    return was_there;
}

void kn_name_file_close(uint64_t service, int fd)
{
    struct stat status;
    bool is_there = fstat(fd, &status) == 0 && status.st_nlink;
    close(fd);
    if (is_there)
        kn_name_file_remove(service);
}

static bool is_shared(const struct record *record, enum kn_name_scope scope)
{
    if (record->scope == KN_NAMES_GLOBAL)
        return scope > KN_NAMES_JOB;
    uint64_t narrower = KN_MIN(record->scope, scope);
    return narrower >= KN_NAMES_USER || (narrower == KN_NAMES_ALLOCATION && record->allocation &&
                                         record->allocation == kn_allocation_id());
}

bool kn_name_file_find(uint64_t service, enum kn_name_scope scope, char *port,
                       struct kn_reason *why)
{
    DIR *folder = open_folder(false);
    if (!folder)
        return false;
    char own[FILE_NAME_BYTES];
    name_own_file(service, own);
    int best_closeness = -1;
    int64_t best_time = 0;
    for (const struct dirent *file; (file = readdir(folder));) {
        struct record record;
        bool is_own = strcmp(file->d_name, own) == 0;
        if (strncmp(file->d_name, own, HASH_DIGITS + 1) != 0 ||
            !read_file(folder, file->d_name, &record) || !(is_own || is_shared(&record, scope)))
            continue;
        int closeness = is_own ? 2 : kn_job_is_known(record.job);
        if (closeness < best_closeness || (closeness == best_closeness && record.time < best_time))
            continue;
        if (!is_own && !record.is_of_this_host && kn_port_is_gone(record.port)) {
            kn_decline(why, "%s", kn_fault());
            continue;
        }
        best_closeness = closeness;
        best_time = record.time;
        memcpy(port, record.port, strlen(record.port) + 1);
    }
    closedir(folder);
    return best_closeness >= 0;
}
