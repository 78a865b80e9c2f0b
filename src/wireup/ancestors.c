#include "wireup/ancestors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "wireup/proof.h"

/* Hashes of the variables that an ancestor had as a rank. */
#define ANCESTOR_VARIABLE "_KOINE_ANCESTOR"

enum { HASH_DIGITS = 16, MOST_HASHES = 8 };

/* The first record of a process's file in /proc that matches, or NULL: a line that contains the
 * text, or a string that equals it. To be freed. */
static char *find_record(pid_t pid, const char *file, char terminator, const char *text)
{
    char path[64], *record = NULL;
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    FILE *records = fopen(path, "re");
    if (!records)
        return NULL;
    bool found = false;
    for (size_t room = 0; !found && getdelim(&record, &room, terminator, records) > 0;)
        found = terminator ? strstr(record, text) != NULL : strcmp(record, text) == 0;
    fclose(records);
    if (found)
        return record;
    free(record);
    return NULL;
}

static bool has_record(pid_t pid, const char *file, char terminator, const char *text)
{
    char *record = find_record(pid, file, terminator, text);
    bool found = record;
    free(record);
    return found;
}

/* 0 if there is none. */
static pid_t parent_of(pid_t pid)
{
    char *line = find_record(pid, "status", '\n', "PPid:");
    pid_t parent = line ? (pid_t)strtol(line + strlen("PPid:"), NULL, 10) : 0;
    free(line);
    return parent;
}

bool kn_find_ancestors_file(const char *text, char path[PATH_MAX])
{
    char *line = NULL;
    for (pid_t pid = getppid(); pid > 0 && !line; pid = parent_of(pid))
        line = find_record(pid, "maps", '\n', text);
    bool found = line && sscanf(line, "%*[^/]%4095[^\n]", path) == 1;
    free(line);
    return found;
}

static bool is_mpi_process(pid_t pid)
{
    return has_record(pid, "maps", '\n', "/memfd:koine ");
}

pid_t kn_find_ancestor_below_ranks(const char *name)
{
    pid_t found = getppid();
    while (found > 0 && !has_record(found, "comm", '\n', name))
        found = parent_of(found);
    for (pid_t pid = getppid(); found && pid > 0 && pid != found; pid = parent_of(pid))
        if (is_mpi_process(pid))
            return 0;
    return found;
}

static bool began_with_same_values(pid_t pid, const char *const *names)
{
    for (char variable[400]; *names; names++) {
        snprintf(variable, sizeof variable, "%s=%s", *names, kn_env(*names) ?: "");
        if (kn_env(*names) && !has_record(pid, "environ", '\0', variable))
            return false;
    }
    return true;
}

static void write_hash(const char *const *names, char text[HASH_DIGITS + 1])
{
    uint64_t hash = 0;
    for (; *names; names++)
        hash = kn_hash_text(hash, kn_env(*names) ?: "");
    snprintf(text, HASH_DIGITS + 1, "%016" PRIx64, hash);
}

bool kn_is_inherited_from_rank(const char *const *names)
{
    char hash[HASH_DIGITS + 1];
    write_hash(names, hash);
    if (strstr(kn_env(ANCESTOR_VARIABLE) ?: "", hash))
        return true;
    /* A rank may pass on a copy of its environment from before MPI_Init, as Python does. */
    for (pid_t pid = getppid(); pid > 0 && began_with_same_values(pid, names); pid = parent_of(pid))
        if (is_mpi_process(pid))
            return true;
    return false;
}

void kn_export_to_descendants(const char *const *names)
{
    static char hashes[MOST_HASHES * HASH_DIGITS + 1];
    write_hash(names, hashes + KN_MIN(strlen(hashes), (MOST_HASHES - 1) * HASH_DIGITS));
    setenv(ANCESTOR_VARIABLE, hashes, true);
}
