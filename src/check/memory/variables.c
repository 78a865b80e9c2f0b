#include "check/memory/variables.h"

#include "base/memory.h"
#include "check/memory/readings.h"

enum { MOST_NESTING = 128 };

/* A bound is an expression that loads it, or else refers to a variable. */
static struct kn_location locate_bound(Dwarf_Attribute *bound, const struct kn_code *code)
{
    Dwarf_Die holder;
    Dwarf_Attribute attribute;
    if (!kn_dw.dwarf_formref_die(bound, &holder)) {
        struct kn_location location = kn_location_read(code, bound);
        if (!location.is_indirect)
            location.base = KN_NOWHERE;
        location.is_indirect = false;
        return location;
    }
    const bool is_word = kn_declared_type_of(&holder)->size == sizeof(uintptr_t);
    return kn_location_read(code,
                            is_word ? kn_dw.dwarf_attr(&holder, DW_AT_location, &attribute) : NULL);
}

static bool read_dimensions(struct kn_variable *variable, Dwarf_Die *array,
                            const struct kn_code *code)
{
    variable->step = variable->type->element->size;
    Dwarf_Die dimension;
    KN_EACH_CHILD (dimension, array) {
        Dwarf_Word length, first = 1;
        Dwarf_Attribute bound;
        if (kn_dimension_length(&dimension, &length)) {
            variable->step *= length;
            continue;
        }
        if (variable->dimension_count == KN_MOST_RUN_TIME_DIMENSIONS ||
            !(kn_dw.dwarf_attr(&dimension, DW_AT_count, &bound) ||
              (kn_dw.dwarf_attr(&dimension, DW_AT_upper_bound, &bound) &&
               kn_dimension_first(&dimension, &first))))
            return false;
        variable->dimensions[variable->dimension_count++] =
            (struct kn_dimension){locate_bound(&bound, code), 1 - first};
    }
    return true;
}

/* Returns false for a variable that tells nothing. */
static bool read_shape(struct kn_variable *variable, Dwarf_Die *entry, const struct kn_code *code)
{
    Dwarf_Die type;
    const int tag = kn_entry_type(entry, &type) ? kn_dw.dwarf_tag(&type) : 0;
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type)
        variable->target = kn_declared_type_of(&type);
    const bool is_argument = kn_dw.dwarf_tag(entry) == DW_TAG_formal_parameter;
    if (tag == DW_TAG_array_type && kn_entry_has(&type, DW_AT_data_location)) {
        variable->role = KN_IS_ALLOCATABLE;
        return kn_entry_has(&type, DW_AT_allocated);
    }
    if (is_argument && variable->is_fortran)
        variable->role = KN_IS_ALIAS;
    else if (tag == DW_TAG_array_type && !variable->type->size &&
             !read_dimensions(variable, &type, code))
        variable->dimension_count = 0;
    return true;
}

/* In DWARF 5 file 0 is the unit's own, which libdw 0.188 takes for none. */
static const char *file_of(Dwarf_Die *entry)
{
    Dwarf_Die unit;
    const char *file = kn_dw.dwarf_decl_file(entry);
    return file || !kn_dw.dwarf_diecu(entry, &unit, NULL, NULL) ? file : kn_entry_name(&unit);
}

struct kn_variable *kn_variables_add(struct kn_variables *list, Dwarf_Die *entry,
                                     const struct kn_code *code)
{
    Dwarf_Attribute attribute;
    struct kn_variable variable = {
        .location = kn_location_read(code, kn_dw.dwarf_attr(entry, DW_AT_location, &attribute))};
    variable.name = kn_entry_name(entry);
    variable.type = kn_declared_type_of(entry);
    variable.is_fortran = kn_entry_is_fortran(entry);
    if (!read_shape(&variable, entry, code) ||
        (variable.location.base == KN_NOWHERE && !kn_variable_refers(&variable)))
        return NULL;
    if (kn_dw.dwarf_decl_line(entry, &variable.line) == 0)
        variable.file = file_of(entry);
    list->items = kn_reallocate(list->items, list->count + 1, sizeof variable);
    list->items[list->count] = variable;
    return &list->items[list->count++];
}

struct scope {
    bool has_pc;
    int inlining, nesting;
};

// NOLINTNEXTLINE(misc-no-recursion): scopes nest, up to MOST_NESTING.
static void read_scope(struct kn_variables *list, Dwarf_Die *entry, const struct kn_code *code,
                       struct scope scope)
{
    Dwarf_Die child;
    KN_EACH_CHILD (child, entry) {
        const int tag = kn_dw.dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            struct kn_variable *variable = kn_variables_add(list, &child, code);
            if (variable) {
                variable->is_in_scope = scope.has_pc;
                variable->inlining = scope.inlining;
            }
        } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                   scope.nesting < MOST_NESTING) {
            read_scope(list, &child, code,
                       (struct scope){scope.has_pc && kn_dw.dwarf_haspc(&child, code->pc) > 0,
                                      scope.inlining + (tag == DW_TAG_inlined_subroutine),
                                      scope.nesting + 1});
        }
    }
}

static void *read_function(Dwfl_Module *module, uintptr_t load_bias, uintptr_t call)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die function, *unit = kn_elfutils_unit(module, call - load_bias, &bias);
    struct kn_code code = {.pc = call - load_bias - bias, .bias = load_bias + bias};
    if (!unit || !kn_elfutils_scopes(unit, code.pc, &function, 1))
        return NULL;
    struct kn_variables *list = KN_NEW(struct kn_variables);
    kn_code_read_frame(&code, module, &function);
    read_scope(list, &function, &code, (struct scope){.has_pc = true});
    return list;
}

static const struct kn_variables unknown;

bool kn_variables_are_known(const struct kn_variables *variables)
{
    return variables != &unknown;
}

const struct kn_variables *kn_variables_at(void *return_address)
{
    static struct kn_map by_call;
    const uintptr_t call = (uintptr_t)return_address - 1;
    return kn_reading(&by_call, call, call, read_function) ?: &unknown;
}
