/* The variables that debug information and symbols describe. What is read is kept, and never
 * changes or is freed. */
#pragma once

#include "check/memory/declared.h"
#include "check/memory/locations.h"

enum { KN_MOST_RUN_TIME_DIMENSIONS = 3 };

struct kn_variable {
    enum kn_role_of_variable {
        /* It is the memory at its location. */
        KN_OWNS_MEMORY,
        /* A Fortran argument, which is another's memory. */
        KN_IS_ALIAS,
        /* An allocatable array, whose location holds the address of its memory. */
        KN_IS_ALLOCATABLE,
    } role;
    /* The name may be NULL, and the file too. */
    const char *name, *file;
    int line;
    struct kn_location location;
    const struct kn_declared *type;
    /* Of a pointer or a reference, or NULL. */
    const struct kn_declared *target;
    bool is_fortran, is_in_scope;
    /* Within how many inlined calls a local is declared. */
    int inlining;
    /* An array whose length is not constant has `step` bytes times these lengths. */
    size_t step;
    int dimension_count;
    struct kn_dimension {
        struct kn_location bound;
        uintptr_t addend;
    } dimensions[KN_MOST_RUN_TIME_DIMENSIONS];
};

/* Whether it stands for other memory than its own. */
KN_INLINE bool kn_variable_refers(const struct kn_variable *variable)
{
    return variable->role != KN_OWNS_MEMORY || variable->target;
}

struct kn_variables {
    struct kn_variable *items;
    size_t count;
};

/* Those of all scopes of the function that a call returns to, and whether it has debug information.
 */
const struct kn_variables *kn_variables_at(void *return_address);
bool kn_variables_are_known(const struct kn_variables *variables);

/* A symbol of static data. `variables` are those within it, in part or whole. */
struct kn_symbol {
    uintptr_t start, end;
    const char *name;
    struct kn_variables variables;
};

const struct kn_symbol *kn_symbol_around(uintptr_t address);

/* Adds the entry if it has a location there or refers to other memory, and returns it. It needs an
 * open module. */
struct kn_variable *kn_variables_add(struct kn_variables *list, Dwarf_Die *entry,
                                     const struct kn_code *code);
