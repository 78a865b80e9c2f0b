#include "base/files.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct kn_first_line kn_first_line(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    struct kn_first_line line = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return line;
    if (!fgets(line.text, sizeof line.text, file))
        line.text[0] = '\0';
    fclose(file);
    line.text[strcspn(line.text, "\r\n")] = '\0';
    return line;
}

double kn_keyed_number(const char *folder, const char *name, const char *key)
{
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    double number = 0;
    while (fgets(text, sizeof text, file))
        if (strncmp(text, key, strlen(key)) == 0)
            number = strtod(text + strlen(key), NULL);
    fclose(file);
    return number;
}

void kn_make_folders_above(char *path, mode_t mode)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, mode);
    }
}
