/* The programs and libraries that the dynamic loader has in this process. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* The name of the file, without its folder. */
const char *kn_loaded_name(const struct dl_phdr_info *object);

/* Its soname, or else the name of the file. */
const char *kn_loaded_soname(const struct dl_phdr_info *object);

/* The next name of a library that it needs, or NULL. `*cursor` starts at 0. */
const char *kn_loaded_next_need(const struct dl_phdr_info *object, size_t *cursor);

/* Makes its references to the functions that `is_chosen` accepts lead to `replacement`. */
void kn_loaded_rebind(const struct dl_phdr_info *object, bool (*is_chosen)(const char *symbol),
                      void (*replacement)(void));
