#include "check/memory/locations.h"

#include <stdlib.h>

#include "base/memory_tools.h"

static const struct kn_location nowhere = {.base = KN_NOWHERE};

static struct kn_location shifted(struct kn_location location, uintptr_t offset)
{
    location.offset += offset;
    return location;
}

static struct kn_location at_register(const struct kn_code *code, Dwarf_Word number)
{
    return (int)number == KN_STACK_POINTER
               ? code->stack_pointer
               : (struct kn_location){.base = KN_AT_REGISTER, .number = (int)number};
}

static struct kn_location at_indexed_address(const struct kn_code *code, Dwarf_Attribute *attribute,
                                             const Dwarf_Op *op)
{
    Dwarf_Attribute indexed;
    Dwarf_Addr address;
    if (kn_dw.dwarf_getlocation_attr(attribute, op, &indexed) != 0 ||
        kn_dw.dwarf_formaddr(&indexed, &address) != 0 || !address)
        return nowhere;
    return (struct kn_location){.base = KN_AT_ADDRESS, .offset = address + code->bias};
}

static struct kn_location decode(const struct kn_code *code, Dwarf_Attribute *attribute,
                                 const Dwarf_Op *op)
{
    if (op->atom == DW_OP_fbreg)
        return shifted(code->frame_base, op->number);
    if (op->atom == DW_OP_call_frame_cfa)
        return (struct kn_location){.base = KN_AT_CFA};
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return shifted(at_register(code, op->atom - DW_OP_breg0), op->number);
    if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
        return (struct kn_location){.base = KN_IN_REGISTER, .number = op->atom - DW_OP_reg0};
    /* The linker leaves 0 for a variable that it has dropped. */
    if (op->atom == DW_OP_addr && op->number)
        return (struct kn_location){.base = KN_AT_ADDRESS, .offset = op->number + code->bias};
    return op->atom == DW_OP_addrx ? at_indexed_address(code, attribute, op) : nowhere;
}

struct kn_location kn_location_read(const struct kn_code *code, Dwarf_Attribute *attribute)
{
    Dwarf_Op *ops;
    size_t count;
    if (!attribute)
        return nowhere;
    const bool is_permanent = kn_dw.dwarf_getlocation(attribute, &ops, &count) == 0;
    if (!is_permanent && kn_dw.dwarf_getlocation_addr(attribute, code->pc, &ops, &count, 1) != 1)
        return nowhere;
    const bool is_indirect = count == 2 && ops[1].atom == DW_OP_deref;
    if (count != 1 && !is_indirect)
        return nowhere;
    struct kn_location location = decode(code, attribute, ops);
    location.is_indirect = is_indirect;
    location.is_permanent = is_permanent;
    return location;
}

#if defined(__x86_64__)
/* A call pushes its seventh argument and those after, but locations count from the stack pointer as
 * the prologue left it. Where the prologue is put off until a branch needs it, that is not known.
 */
static struct kn_location find_stack_pointer(Dwfl_Module *module, Dwarf_Die *function)
{
    struct kn_location location = nowhere;
    Dwarf_Addr *prologue_ends = NULL, cfi_bias, bias;
    Dwarf_CFI *cfi = kn_dw.dwfl_module_eh_cfi(module, &cfi_bias);
    Dwarf_Frame *row = NULL;
    Dwarf_Op *ops;
    size_t count;
    if (cfi && kn_dw.dwfl_module_getdwarf(module, &bias) &&
        kn_dw.dwarf_entry_breakpoints(function, &prologue_ends) == 1 &&
        kn_dw.dwarf_cfi_addrframe(cfi, *prologue_ends + bias - cfi_bias, &row) == 0 &&
        kn_dw.dwarf_frame_cfa(row, &ops, &count) == 0 && count == 1 && ops->atom == DW_OP_bregx &&
        ops->number == KN_STACK_POINTER && ops->number2 > sizeof(void *))
        location = (struct kn_location){.base = KN_AT_CFA, .offset = -ops->number2};
    free(prologue_ends);
    free(row);
    return location;
}
#endif

void kn_code_read_frame(struct kn_code *code, Dwfl_Module *module, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    code->stack_pointer = (struct kn_location){.base = KN_AT_REGISTER, .number = KN_STACK_POINTER};
    struct kn_location base =
        kn_location_read(code, kn_dw.dwarf_attr(function, DW_AT_frame_base, &attribute));
#if defined(__x86_64__)
    /* Other frames count from the stack pointer only what they align, with no way to correct it. */
    const bool counts_from_sp = base.base == KN_IN_REGISTER && base.number == KN_STACK_POINTER;
    code->stack_pointer = counts_from_sp ? find_stack_pointer(module, function) : nowhere;
#endif
    if (base.base == KN_IN_REGISTER)
        base = at_register(code, (Dwarf_Word)base.number);
    code->frame_base = base.is_indirect ? nowhere : base;
}

/* The variable may be out of its scope, which a sanitizer would report. */
__attribute__((no_sanitize_address, no_sanitize_thread)) static bool
load(uintptr_t address, bool is_static, const struct kn_frame *frame, uintptr_t *word)
{
    /* Arguments lie just above the frame. */
    if (address % sizeof *word ||
        !(is_static || (address >= frame->sp && kn_is_in_own_stack(address))))
        return false;
    *word = *(const uintptr_t *)address;
    /* The program may not have set it yet. */
    kn_tools_mark_defined(word, sizeof *word);
    return true;
}

bool kn_location_address(struct kn_location location, const struct kn_frame *frame,
                         uintptr_t *address)
{
    uintptr_t base = location.base == KN_AT_CFA ? frame->cfa : 0;
    if (location.base == KN_NOWHERE || location.base == KN_IN_REGISTER ||
        (location.base == KN_AT_REGISTER && !kn_frame_register(frame, location.number, &base)))
        return false;
    *address = base + location.offset;
    return !location.is_indirect || load(*address, location.base == KN_AT_ADDRESS, frame, address);
}

bool kn_location_word(struct kn_location location, const struct kn_frame *frame, uintptr_t *word)
{
    if (location.base == KN_IN_REGISTER)
        return kn_frame_register(frame, location.number, word);
    return kn_location_address(location, frame, word) &&
           load(*word, location.base == KN_AT_ADDRESS && !location.is_indirect, frame, word);
}
