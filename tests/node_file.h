/* The memory that the node's shared file holds. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

static inline long node_file_kib(void)
{
    long kib = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = "";
        struct stat status;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
            strstr(target, "memfd:") && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            kib = status.st_blocks / 2 > kib ? status.st_blocks / 2 : kib;
    }
    closedir(folder);
    return kib;
}
