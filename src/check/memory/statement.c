#include "check/memory/statement.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/mutex.h"
#include "debug/site.h"

/* A call is looked for in so many lines before and after the one that it is said to be on. */
enum { AROUND = 16, LINES = 2 * AROUND + 1, MOST_INLINING = 32 };

/* Those that do not exist stay NULL. */
static void read_lines(const struct kn_source *source, char *lines[LINES])
{
    struct stat status;
    FILE *file = stat(source->file, &status) == 0 && S_ISREG(status.st_mode)
                     ? fopen(source->file, "re")
                     : NULL;
    if (!file)
        return;
    char *line = NULL;
    size_t capacity = 0;
    for (int i = AROUND + 1 - source->line; i < LINES && getline(&line, &capacity, file) >= 0; i++)
        if (i >= 0)
            lines[i] = kn_copy_string(line);
    free(line);
    fclose(file);
}

/* Leaves what is code. A comment or a string that began on an earlier line is not noticed. */
static void strip(char *line, bool is_fortran)
{
    for (char *at = line; *at; at++) {
        if (is_fortran ? *at == '!' : strncmp(at, "//", 2) == 0) {
            *at = '\0';
            return;
        }
        const char *end = *at == '"' || *at == '\''              ? strchr(at + 1, *at)
                          : !is_fortran && !strncmp(at, "/*", 2) ? strstr(at + 2, "*/")
                                                                 : NULL;
        if (end)
            memset(at, ' ', (size_t)(end - at) + 1);
    }
}

static int open_parentheses(const char *line)
{
    int count = 0;
    for (; *line; line++)
        count += (*line == '(') - (*line == ')');
    return count;
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool line_names(const char *line, const struct kn_variable *variable, bool by_address)
{
    const size_t length = strlen(variable->name);
    char *(*search)(const char *, const char *) = variable->is_fortran ? strcasestr : strstr;
    for (const char *at = line; length && (at = search(at, variable->name)); at++) {
        const char before = (char)(at == line ? ' ' : at[-1]);
        const bool is_member = before == '.' || before == '%' || before == '>';
        if (!is_in_name(before) && !is_in_name(at[length]) && !is_member &&
            (!by_address || before == '&'))
            return true;
    }
    return false;
}

static bool call_names(const struct kn_source *source, const struct kn_variable *variable,
                       bool by_address)
{
    char *lines[LINES] = {0};
    read_lines(source, lines);
    for (int i = 0; i < LINES; i++)
        if (lines[i])
            strip(lines[i], variable->is_fortran);
    /* C compilers give a call's first line, and gfortran its last. */
    int first = AROUND, last = AROUND, open = lines[AROUND] ? open_parentheses(lines[AROUND]) : 0;
    while (open > 0 && last + 1 < LINES && lines[last + 1])
        open += open_parentheses(lines[++last]);
    while (open < 0 && first > 0 && lines[first - 1])
        open += open_parentheses(lines[--first]);
    bool is_named = false;
    for (int i = 0; i < LINES; i++) {
        is_named |=
            i >= first && i <= last && lines[i] && line_names(lines[i], variable, by_address);
        free(lines[i]);
    }
    return is_named;
}

static bool read_statement(void *return_address, const struct kn_variable *variable,
                           bool by_address)
{
    struct kn_source *sources = kn_allocate(MOST_INLINING, sizeof *sources);
    const int count = kn_site_frames(kn_site_of_frame(return_address), sources, MOST_INLINING);
    const bool is_static = variable->location.base == KN_AT_ADDRESS;
    bool is_named = false;
    for (int level = 0; variable->name && count < MOST_INLINING && level < count; level++)
        if (sources[level].line && (is_static || level == count - 1 - variable->inlining))
            is_named = is_named || call_names(&sources[level], variable, by_address);
    free(sources);
    return is_named;
}

/* A correct program may ask for each new address of a buffer, so the answers are kept. */
bool kn_statement_names(void *return_address, const struct kn_variable *variable, bool by_address)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static struct kn_map answers;
    static bool values[] = {false, true};
    const uint64_t key =
        kn_hash_number(kn_hash_number(by_address, (uintptr_t)return_address), (uintptr_t)variable);
    {
        KN_HOLD_MUTEX(&mutex);
        const bool *known = kn_map_get(&answers, key);
        if (known)
            return *known;
    }
    const bool is_named = read_statement(return_address, variable, by_address);
    KN_HOLD_MUTEX(&mutex);
    kn_map_put(&answers, key, &values[is_named]);
    return is_named;
}
