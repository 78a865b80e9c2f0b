#include "plan/help.h"

#include <stdio.h>
#include <string.h>

#include "common/pool.h"
#include "plan/flags.h"

enum { HELP_COLUMN = 30, LINE_WIDTH = 100 };

/* Spellings that do not fit go on further lines, and each line ends with the value's name. */
static void print_flag(const struct kn_flag *flag)
{
    const char *value = flag->value_name ? kn_pool_format(" %s", flag->value_name) : "";
    struct kn_words names = kn_words_split(flag->names, " ");
    int column = printf("  -%s", names.items[0]);
    for (size_t i = 1; i < names.count; i++) {
        if (column + strlen(", -") + strlen(names.items[i]) + strlen(value) > LINE_WIDTH) {
            puts(value);
            column = printf("  -%s", names.items[i]);
        } else {
            column += printf(", -%s", names.items[i]);
        }
    }
    column += printf("%s", value);
    if (!flag->help)
        putchar('\n');
    else if (column + 2 > HELP_COLUMN)
        printf("\n%*s%s\n", HELP_COLUMN, "", flag->help);
    else
        printf("%*s%s\n", HELP_COLUMN - column, "", flag->help);
}

void kn_help_print(void)
{
    puts("Usage: mpiexec [FLAG]... PROGRAM [ARGUMENT]... [: [FLAG]... PROGRAM [ARGUMENT]...]...\n"
         "Starts an MPI job. A flag takes one dash or two. The manual page has more.");
    for (const struct kn_flag *const *table = kn_flag_tables; *table; table++)
        for (const struct kn_flag *flag = *table; flag->names; flag++) {
            if (*flag->names)
                print_flag(flag);
            else
                printf("\n%s:\n", flag->help);
        }
}
