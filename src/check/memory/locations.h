/* Where debug information says that a variable is. Only the forms that compilers use for variables
 * in memory, and for pointers in registers, are understood. */
#pragma once

#include "check/memory/frames.h"
#include "debug/elfutils.h"

struct kn_location {
    enum { KN_NOWHERE, KN_AT_ADDRESS, KN_AT_CFA, KN_AT_REGISTER, KN_IN_REGISTER } base;
    int number;
    uintptr_t offset;
    /* That place holds the variable's address. */
    bool is_indirect;
    /* It holds for all of the function's code, and not only for a range. */
    bool is_permanent;
};

/* What reading locations needs to know of the code. Outside a function it has only `bias`. */
struct kn_code {
    /* As in the debug information, and what the process's addresses are more than those. */
    Dwarf_Addr pc, bias;
    struct kn_location frame_base, stack_pointer;
};

/* These two need the lock of kn_elfutils_open(). */
void kn_code_read_frame(struct kn_code *code, Dwfl_Module *module, Dwarf_Die *function);
struct kn_location kn_location_read(const struct kn_code *code, Dwarf_Attribute *attribute);

/* The address of the variable, and the word that it holds. Each fails rather than read memory that
 * is neither static nor in the frame. */
bool kn_location_address(struct kn_location location, const struct kn_frame *frame,
                         uintptr_t *address);
bool kn_location_word(struct kn_location location, const struct kn_frame *frame, uintptr_t *word);
