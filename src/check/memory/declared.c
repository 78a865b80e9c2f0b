#include "check/memory/declared.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "debug/site.h"

enum { MOST_NESTING = 32, NAME_BYTES = 128 };

static const struct kn_declared unknown = {.kind = KN_IS_OPAQUE, .name = "void"};

/* By the address of the type's entry, which stays mapped. */
static struct kn_map types;

bool kn_entry_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return kn_dw.dwarf_formudata(kn_dw.dwarf_attr_integrate(entry, name, &attribute), value) == 0;
}

const char *kn_entry_name(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    return kn_dw.dwarf_formstring(kn_dw.dwarf_attr_integrate(entry, DW_AT_name, &attribute));
}

bool kn_entry_has(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return kn_dw.dwarf_attr_integrate(entry, name, &attribute);
}

static bool follow_type(Dwarf_Die *entry, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return kn_dw.dwarf_formref_die(kn_dw.dwarf_attr_integrate(entry, DW_AT_type, &attribute), type);
}

bool kn_entry_type(Dwarf_Die *entry, Dwarf_Die *type)
{
    return follow_type(entry, type) && kn_dw.dwarf_peel_type(type, type) == 0;
}

/* The index at which the language's arrays begin. */
static bool default_first(Dwarf_Die *entry, Dwarf_Sword *first)
{
    Dwarf_Die unit;
    return kn_dw.dwarf_diecu(entry, &unit, NULL, NULL) &&
           kn_dw.dwarf_default_lower_bound(kn_dw.dwarf_srclang(&unit), first) == 0;
}

bool kn_entry_is_fortran(Dwarf_Die *entry)
{
    Dwarf_Sword first;
    return default_first(entry, &first) && first == 1;
}

bool kn_dimension_first(Dwarf_Die *dimension, Dwarf_Word *first)
{
    return kn_entry_has(dimension, DW_AT_lower_bound)
               ? kn_entry_number(dimension, DW_AT_lower_bound, first)
               : default_first(dimension, (Dwarf_Sword *)first);
}

bool kn_dimension_length(Dwarf_Die *dimension, Dwarf_Word *length)
{
    Dwarf_Word first, last;
    if (kn_entry_number(dimension, DW_AT_count, length))
        return true;
    if (!kn_dimension_first(dimension, &first) ||
        !kn_entry_number(dimension, DW_AT_upper_bound, &last))
        return false;
    *length = last - first + 1;
    return true;
}

static enum kn_declared_kind scalar_kind(Dwarf_Die *entry, size_t size)
{
    Dwarf_Word encoding = 0;
    kn_entry_number(entry, DW_AT_encoding, &encoding);
    switch (encoding) {
    case DW_ATE_float:
        return KN_IS_REAL;
    case DW_ATE_complex_float:
        return KN_IS_COMPLEX;
    case DW_ATE_boolean:
    case DW_ATE_UTF:
    case DW_ATE_signed_char:
    case DW_ATE_unsigned_char:
        return KN_IS_INTEGER;
    /* C has no datatype for wider integers, so they travel in parts. */
    case DW_ATE_signed:
        return size <= sizeof(int64_t) ? KN_IS_SIGNED : KN_IS_OPAQUE;
    case DW_ATE_unsigned:
        return size <= sizeof(int64_t) ? KN_IS_UNSIGNED : KN_IS_OPAQUE;
    default:
        return KN_IS_OPAQUE;
    }
}

// NOLINTBEGIN(misc-no-recursion): types nest, up to MOST_NESTING.
static const struct kn_declared *type_of(Dwarf_Die *entry, int nesting);

/* dwarf_aggregate_size() takes a bound of 128 to 255 in one byte for negative. */
static void read_array(Dwarf_Die *entry, struct kn_declared *array, int nesting)
{
    array->element = type_of(entry, nesting + 1);
    if (kn_entry_has(entry, DW_AT_data_location))
        return;
    Dwarf_Word size = array->element->size, length;
    Dwarf_Die dimension;
    KN_EACH_CHILD (dimension, entry)
        if (!kn_dimension_length(&dimension, &length) ||
            __builtin_mul_overflow(size, length, &size) || size > PTRDIFF_MAX)
            size = 0;
    array->size = KN_MAX(array->size, size);
    if (array->element->size > 1 && !kn_entry_has(entry, DW_AT_GNU_vector))
        array->kind = KN_IS_ARRAY;
}

/* Bit fields, static members and virtual bases have no plain offset, and so count as padding. */
static void read_members(Dwarf_Die *entry, struct kn_declared *type, int nesting)
{
    type->kind = KN_IS_STRUCT;
    Dwarf_Die member;
    KN_EACH_CHILD (member, entry) {
        const int tag = kn_dw.dwarf_tag(&member);
        Dwarf_Word offset;
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            kn_entry_has(&member, DW_AT_bit_size) ||
            !kn_entry_number(&member, DW_AT_data_member_location, &offset))
            continue;
        type->members = kn_reallocate(type->members, type->member_count + 1, sizeof *type->members);
        type->members[type->member_count++] =
            (struct kn_member){kn_entry_name(&member), offset, type_of(&member, nesting + 1)};
    }
}

/* A typedef's name if there is one, since that is what the user wrote. */
static const char *name_type(Dwarf_Die type, int nesting)
{
    const char *name = kn_entry_name(&type);
    if (name)
        return name;
    const int tag = kn_dw.dwarf_tag(&type);
    const bool is_pointer = tag == DW_TAG_pointer_type;
    if (tag == DW_TAG_enumeration_type)
        return "enum";
    if (nesting == MOST_NESTING || !follow_type(&type, &type))
        return is_pointer ? "void *" : "unnamed type";
    name = name_type(type, nesting + 1);
    if (!is_pointer && tag != DW_TAG_array_type)
        return name;
    char text[NAME_BYTES];
    snprintf(text, sizeof text, is_pointer ? "%.100s *" : "array of %.100s", name);
    return kn_site_intern(text);
}

static void read_type(Dwarf_Die *entry, struct kn_declared *type, int nesting)
{
    Dwarf_Word size = 0;
    kn_entry_number(entry, DW_AT_byte_size, &size);
    type->size = size;
    switch (kn_dw.dwarf_tag(entry)) {
    case DW_TAG_base_type:
        type->kind = scalar_kind(entry, size);
        break;
    case DW_TAG_enumeration_type:
        type->kind = KN_IS_INTEGER;
        break;
    case DW_TAG_pointer_type:
        type->kind = KN_IS_POINTER;
        type->size = sizeof(void *);
        break;
    case DW_TAG_array_type:
        read_array(entry, type, nesting);
        break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        read_members(entry, type, nesting);
        break;
    default:
        break;
    }
}

static const struct kn_declared *type_of(Dwarf_Die *entry, int nesting)
{
    Dwarf_Die written, peeled;
    if (nesting >= MOST_NESTING || !follow_type(entry, &written) || !kn_entry_type(entry, &peeled))
        return &unknown;
    struct kn_declared *type = kn_map_get(&types, (uintptr_t)written.addr);
    if (!type) {
        type = KN_NEW(struct kn_declared);
        type->name = name_type(written, 0);
        read_type(&peeled, type, nesting);
        /* It is only ever declared as room for other objects. */
        if (strcmp(type->name, "max_align_t") == 0)
            type->kind = KN_IS_OPAQUE;
        kn_map_put(&types, (uintptr_t)written.addr, type);
    }
    return type;
}
// NOLINTEND(misc-no-recursion)

const struct kn_declared *kn_declared_type_of(Dwarf_Die *entry)
{
    return type_of(entry, 0);
}
