#include "common/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compiler.h"
#include "common/number.h"
#include "common/pool.h"

int *kn_procfs_numbers(const char *path)
{
    int *numbers = kn_pool_alloc(1, sizeof *numbers);
    size_t count = 0;
    DIR *folder = opendir(path);
    if (!folder)
        return numbers;
    uint32_t number;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (kn_number_parse(entry->d_name, &number) && number)
            KN_APPEND(numbers, count) = (int)number;
    closedir(folder);
    return numbers;
}

pid_t *kn_procfs_list(void)
{
    return kn_procfs_numbers("/proc");
}

struct kn_words kn_procfs_words(pid_t pid, const char *file)
{
    struct kn_words words = {0};
    FILE *stream = fopen(kn_pool_format("/proc/%d/%s", pid, file), "re");
    if (!stream)
        return words;
    char *word = NULL;
    for (size_t room = 0; getdelim(&word, &room, '\0', stream) > 0;)
        kn_words_add(&words, kn_pool_copy(word));
    free(word);
    fclose(stream);
    return words;
}

bool kn_procfs_inspect(pid_t pid, struct kn_procfs_state *state)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[KN_MAX(size, 0)] = '\0';
    char *name = strchr(text, '('), *rest = strrchr(text, ')');
    if (!name || !rest || strlen(rest) < strlen(") S "))
        return false;
    snprintf(state->name, sizeof state->name, "%.*s", (int)(rest - name - 1), name + 1);
    state->parent = (pid_t)strtol(rest + strlen(") S"), &rest, 10);
    state->group = (pid_t)strtol(rest, &rest, 10);
    state->session = (pid_t)strtol(rest, &rest, 10);
    long times[4] = {0};
    enum { PF_EXITING = 4 };
    unsigned flags = 0;
    sscanf(rest, "%*s %*s %u %*s %*s %*s %*s %ld %ld %ld %ld", &flags, times, times + 1, times + 2,
           times + 3);
    state->is_exiting = flags & PF_EXITING;
    state->cpu_ticks = times[0] + times[1] + times[2] + times[3];
    return true;
}

pid_t kn_procfs_parent(pid_t pid)
{
    struct kn_procfs_state state;
    return kn_procfs_inspect(pid, &state) ? state.parent : 0;
}

pid_t kn_procfs_child_above(pid_t pid, pid_t ancestor)
{
    for (pid_t parent; (parent = kn_procfs_parent(pid)); pid = parent)
        if (parent == ancestor)
            return pid;
    return 0;
}

bool kn_procfs_is_named(pid_t pid, const char *name)
{
    struct kn_procfs_state state;
    return kn_procfs_inspect(pid, &state) && strcmp(state.name, name) == 0;
}

uid_t kn_procfs_user(pid_t pid)
{
    struct stat status;
    return stat(kn_pool_format("/proc/%d", pid), &status) == 0 ? status.st_uid : (uid_t)-1;
}
