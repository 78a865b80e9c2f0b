#include "plan/parameter_file.h"

#include <ctype.h>
#include <err.h>
#include <string.h>
#include <unistd.h>

#include "common/die.h"
#include "common/pool.h"
#include "plan/text_file.h"

static char *trim(char *text)
{
    text += strspn(text, KN_BLANKS);
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text;
}

/* Without its quotes, or else without a comment, which begins where a word could. */
static const char *value_in(char *text)
{
    char *value = trim(text);
    char *end = *value == '"' || *value == '\'' ? strrchr(value + 1, *value) : NULL;
    if (end && strchr("#", end[1 + strspn(end + 1, KN_BLANKS)]))
        return kn_pool_text(value + 1, (size_t)(end - value) - 1);
    for (end = value; *end && *end != '#'; end += strspn(end, KN_BLANKS))
        end += strcspn(end, KN_BLANKS);
    *end = '\0';
    return trim(value);
}

static void read_assignment(struct kn_flag_list *list, char *line, const char *place)
{
    const char *name = trim(strsep(&line, "="));
    if (!line || !*name || name[strcspn(name, KN_BLANKS)])
        kn_die("%s\"%.80s\" is neither NAME = VALUE nor a flag such as -x or --mca", place, name);
    kn_flag_list_add_parameter(list, name, value_in(line), place);
}

/* Open MPI allows blanks around the sign in -x NAME = VALUE. */
static const char *close_up_signs(const char *line)
{
    char *text = kn_pool_alloc(strlen(line) + 1, 1), *end = text, quote = '\0';
    for (; *line; line++) {
        if (quote ? *line == quote : *line == '"' || *line == '\'')
            quote = (char)(quote ? '\0' : *line);
        if (quote || *line != '=' || end == text || !isspace((unsigned char)end[-1])) {
            *end++ = *line;
            continue;
        }
        while (end > text && isspace((unsigned char)end[-1]))
            end--;
        *end++ = '=';
        line += strspn(line + 1, KN_BLANKS);
    }
    *end = '\0';
    return text;
}

static void read_file(struct kn_flag_list *list, const char *path)
{
    struct kn_text_file file;
    if (!kn_text_file_try(&file, path, "parameter file")) {
        warnx("%s is not text, so it is taken for Intel MPI's tuning data and has no effect", path);
        return;
    }
    bool is_in_comment = false;
    for (char *line; (line = kn_text_file_line(&file));) {
        line = trim(line);
        if (is_in_comment || kn_word_matches(line, "/[*]*")) {
            char *end = strstr(line, "*/");
            is_in_comment = !end;
            line = end ? trim(end + strlen("*/")) : line;
        }
        if (is_in_comment || !*line || kn_word_matches(line, "#* //*"))
            continue;
        const char *place = kn_pool_format("%s: ", file.place);
        if (*line == '-')
            kn_flag_list_read_text(list, close_up_signs(line), place);
        else
            read_assignment(list, line, place);
    }
}

static const char *locate(const char *name, struct kn_words folders)
{
    for (size_t i = 0; *name != '/' && i < folders.count; i++) {
        const char *path = kn_pool_format("%s/%s", folders.items[i], name);
        if (access(path, F_OK) == 0)
            return path;
    }
    return name;
}

/* In one list the first file counts for most. Only a name that is no file is taken for a list. */
static void read_files(struct kn_flag_list *list, const char *names, struct kn_words folders,
                       bool are_optional)
{
    struct kn_words paths = kn_words_split(names, access(names, F_OK) == 0 ? "" : ",:");
    for (size_t i = paths.count; i > 0; i--) {
        const char *path = locate(paths.items[i - 1], folders);
        const bool is_there = access(path, F_OK) == 0;
        /* Open MPI installs a file of this name. */
        if (!is_there && strcmp(path, "ft-mpi") == 0)
            kn_flag_list_add_parameter(list, "mpi_ft_enable", "true", "ft-mpi: ");
        else if (!are_optional || is_there)
            read_file(list, path);
    }
}

void kn_parameter_files_read(struct kn_flag_list *list, const struct kn_flag_sources *sources)
{
    struct kn_words folders = kn_words_split(kn_words_join(sources->parameter_folders, ":"), ":");
    if (sources->optional_parameter_files)
        read_files(list, sources->optional_parameter_files, (struct kn_words){0}, true);
    for (size_t i = 0; i < sources->parameter_files.count; i++)
        read_files(list, sources->parameter_files.items[i], folders, false);
}
