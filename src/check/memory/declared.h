/* The types that a program declares, reduced to what a datatype has to agree with. */
#pragma once

#include "debug/elfutils.h"

/* Never freed. */
struct kn_declared {
    enum kn_declared_kind {
        /* It may hold anything: a union, an array of bytes, or what the debug information omits. */
        KN_IS_OPAQUE,
        KN_IS_SIGNED,
        KN_IS_UNSIGNED,
        /* An integer of either sign: an enumeration, a logical, a wide character. */
        KN_IS_INTEGER,
        KN_IS_REAL,
        KN_IS_COMPLEX,
        KN_IS_POINTER,
        KN_IS_ARRAY,
        KN_IS_STRUCT,
    } kind;
    /* 0 if unknown. */
    size_t size;
    const char *name;
    /* Of an array, with all its dimensions as one. */
    const struct kn_declared *element;
    size_t member_count;
    struct kn_member {
        /* NULL for a base class or an anonymous member. */
        const char *name;
        size_t offset;
        const struct kn_declared *type;
    } * members;
};

/* All of these need the lock of kn_elfutils_open(). */

/* The type that the entry has: a variable's, a pointer's target, an array's element. Never NULL. */
const struct kn_declared *kn_declared_type_of(Dwarf_Die *entry);

/* That type's entry, below any typedefs and qualifiers. */
bool kn_entry_type(Dwarf_Die *entry, Dwarf_Die *type);

/* The value of an attribute that is a constant. */
bool kn_entry_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *value);
const char *kn_entry_name(Dwarf_Die *entry);
bool kn_entry_has(Dwarf_Die *entry, unsigned name);
bool kn_entry_is_fortran(Dwarf_Die *entry);

/* The first index of a dimension, and its length, where they are constants. */
bool kn_dimension_first(Dwarf_Die *dimension, Dwarf_Word *first);
bool kn_dimension_length(Dwarf_Die *dimension, Dwarf_Word *length);

#define KN_EACH_CHILD(child, parent)                                                               \
    for (bool more = kn_dw.dwarf_child(parent, &(child)) == 0; more;                               \
         more = kn_dw.dwarf_siblingof(&(child), &(child)) == 0)
