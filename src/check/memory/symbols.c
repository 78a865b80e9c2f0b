/* Static data. Its symbols give the bounds, which for a common block or an equivalence take in all
 * of the members. Debug information adds the names and types. */
#include <elf.h>

#include "base/memory.h"
#include "check/memory/readings.h"
#include "check/memory/variables.h"
#include "debug/objects.h"

enum { MOST_NESTING = 128 };

struct object {
    /* In the order of their addresses, with those that overlap as one. */
    struct kn_symbol *symbols;
    size_t count;
};

static int compare_starts(const void *a, const void *b)
{
    const struct kn_symbol *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

static int compare_address(const void *address, const void *item)
{
    const struct kn_symbol *symbol = item;
    return (*(const uintptr_t *)address >= symbol->end) -
           (*(const uintptr_t *)address < symbol->start);
}

static struct kn_symbol *find(const struct object *object, uintptr_t address)
{
    return object->count ? bsearch(&address, object->symbols, object->count,
                                   sizeof *object->symbols, compare_address)
                         : NULL;
}

static void read_symbols(struct object *object, Dwfl_Module *module, uintptr_t bias)
{
    const int total = kn_dw.dwfl_module_getsymtab(module);
    struct kn_symbol *symbols = kn_allocate((size_t)KN_MAX(total, 1), sizeof *symbols);
    size_t count = 0;
    for (int i = 0; i < total; i++) {
        Elf64_Sym symbol;
        Dwarf_Addr address;
        const char *name =
            kn_dw.dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size &&
            symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS) {
            address += bias;
            symbols[count++] =
                (struct kn_symbol){.start = address, .end = address + symbol.st_size, .name = name};
        }
    }
    qsort(symbols, count, sizeof *symbols, compare_starts);
    for (size_t i = 0; i < count; i++) {
        struct kn_symbol *last = object->count ? &symbols[object->count - 1] : NULL;
        if (last && symbols[i].start < last->end)
            last->end = KN_MAX(last->end, symbols[i].end);
        else
            symbols[object->count++] = symbols[i];
    }
    object->symbols = kn_reallocate(symbols, object->count + 1, sizeof *symbols);
}

/* Common blocks are left out: each procedure may declare other members, with or without debug
 * information. */
// NOLINTNEXTLINE(misc-no-recursion): scopes nest, up to MOST_NESTING.
static void read_entries(struct object *object, Dwarf_Die *parent, const struct kn_code *code,
                         int nesting)
{
    Dwarf_Die child;
    KN_EACH_CHILD (child, parent) {
        const int tag = kn_dw.dwarf_tag(&child);
        Dwarf_Attribute attribute;
        if (tag == DW_TAG_variable && kn_dw.dwarf_attr(&child, DW_AT_location, &attribute)) {
            /* Most are locals, with lists that take long to read. */
            const struct kn_location at =
                attribute.form == DW_FORM_exprloc || attribute.form == DW_FORM_block1
                    ? kn_location_read(code, &attribute)
                    : (struct kn_location){.base = KN_NOWHERE};
            struct kn_symbol *symbol =
                at.base == KN_AT_ADDRESS && !at.is_indirect ? find(object, at.offset) : NULL;
            if (symbol)
                kn_variables_add(&symbol->variables, &child, code);
        } else if ((tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                    tag == DW_TAG_namespace || tag == DW_TAG_module) &&
                   nesting < MOST_NESTING) {
            read_entries(object, &child, code, nesting + 1);
        }
    }
}

static void *read_object(Dwfl_Module *module, uintptr_t bias, uintptr_t address)
{
    struct object *object = KN_NEW(struct object);
    read_symbols(object, module, bias);
    Dwarf_Addr unit_bias;
    for (Dwarf_Die *unit = NULL; (unit = kn_dw.dwfl_module_nextcu(module, unit, &unit_bias));)
        read_entries(object, unit, &(struct kn_code){.bias = bias + unit_bias}, 0);
    return object;
}

const struct kn_symbol *kn_symbol_around(uintptr_t address)
{
    static struct kn_map by_bias;
    uintptr_t bias;
    const struct object *object = kn_object_bias((const void *)address, &bias)
                                      ? kn_reading(&by_bias, bias, address, read_object)
                                      : NULL;
    return object ? find(object, address) : NULL;
}
