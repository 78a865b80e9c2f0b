/* elfutils' libdw, which reads debug information. It is loaded when first needed, and never in a
 * signal handler. The build needs none of its headers: tests/crash/test_elfutils.py compares these
 * declarations with them. */
#pragma once

#include <elf.h>

#include "base/compiler.h"

#define KN_ELFUTILS_LIBRARY "libdw.so.1"

#ifndef _LIBDWFL_H
typedef uint64_t Dwarf_Addr, Dwarf_Word;
typedef int64_t Dwarf_Sword;
typedef struct Dwarf Dwarf;
typedef struct Dwarf_CFI_s Dwarf_CFI;
typedef struct Dwarf_Frame_s Dwarf_Frame;
typedef struct Elf Elf;
struct Elf;
typedef struct Dwfl Dwfl;
typedef struct Dwfl_Module Dwfl_Module;
typedef struct Dwfl_Thread Dwfl_Thread;
typedef struct Dwfl_Frame Dwfl_Frame;
typedef struct Dwarf_Line_s Dwarf_Line;
typedef struct Dwarf_Files_s Dwarf_Files;

typedef struct {
    void *addr;
    struct Dwarf_CU *cu;
    struct Dwarf_Abbrev *abbrev;
    long padding__;
} Dwarf_Die;

typedef struct {
    unsigned code, form;
    unsigned char *valp;
    struct Dwarf_CU *cu;
} Dwarf_Attribute;

typedef struct {
    uint8_t atom;
    Dwarf_Word number, number2, offset;
} Dwarf_Op;

typedef struct {
    void *find_elf, *find_debuginfo, *section_address;
    char **debuginfo_path;
} Dwfl_Callbacks;

typedef struct {
    int (*next_thread)(Dwfl *, void *, void **);
    void *get_thread;
    bool (*memory_read)(Dwfl *, Dwarf_Addr, Dwarf_Word *, void *);
    bool (*set_initial_registers)(Dwfl_Thread *, void *);
    void *detach, *thread_detach;
} Dwfl_Thread_Callbacks;

enum {
    DW_TAG_array_type = 0x01,
    DW_TAG_class_type = 0x02,
    DW_TAG_enumeration_type = 0x04,
    DW_TAG_formal_parameter = 0x05,
    DW_TAG_lexical_block = 0x0b,
    DW_TAG_member = 0x0d,
    DW_TAG_pointer_type = 0x0f,
    DW_TAG_reference_type = 0x10,
    DW_TAG_structure_type = 0x13,
    DW_TAG_inheritance = 0x1c,
    DW_TAG_inlined_subroutine = 0x1d,
    DW_TAG_module = 0x1e,
    DW_TAG_base_type = 0x24,
    DW_TAG_subprogram = 0x2e,
    DW_TAG_variable = 0x34,
    DW_TAG_namespace = 0x39,

    DW_AT_location = 0x02,
    DW_AT_name = 0x03,
    DW_AT_byte_size = 0x0b,
    DW_AT_bit_size = 0x0d,
    DW_AT_comp_dir = 0x1b,
    DW_AT_lower_bound = 0x22,
    DW_AT_upper_bound = 0x2f,
    DW_AT_count = 0x37,
    DW_AT_data_member_location = 0x38,
    DW_AT_encoding = 0x3e,
    DW_AT_frame_base = 0x40,
    DW_AT_type = 0x49,
    DW_AT_allocated = 0x4e,
    DW_AT_data_location = 0x50,
    DW_AT_call_file = 0x58,
    DW_AT_call_line = 0x59,
    DW_AT_linkage_name = 0x6e,
    DW_AT_GNU_vector = 0x2107,

    DW_ATE_boolean = 0x02,
    DW_ATE_complex_float = 0x03,
    DW_ATE_float = 0x04,
    DW_ATE_signed = 0x05,
    DW_ATE_signed_char = 0x06,
    DW_ATE_unsigned = 0x07,
    DW_ATE_unsigned_char = 0x08,
    DW_ATE_UTF = 0x10,

    DW_FORM_block1 = 0x0a,
    DW_FORM_exprloc = 0x18,

    DW_OP_addr = 0x03,
    DW_OP_deref = 0x06,
    DW_OP_reg0 = 0x50,
    DW_OP_reg31 = 0x6f,
    DW_OP_breg0 = 0x70,
    DW_OP_breg31 = 0x8f,
    DW_OP_fbreg = 0x91,
    DW_OP_bregx = 0x92,
    DW_OP_call_frame_cfa = 0x9c,
    DW_OP_addrx = 0xa1,
};
#endif

/* clang-format off */
#define KN_ELFUTILS_FUNCTIONS(X) \
    X(Dwfl *, dwfl_begin, (const Dwfl_Callbacks *)) \
    X(void, dwfl_end, (Dwfl *)) \
    X(Dwfl_Module *, dwfl_report_elf, (Dwfl *, const char *, const char *, int, Dwarf_Addr, bool)) \
    X(int, dwfl_report_end, (Dwfl *, \
        int (*)(Dwfl_Module *, void *, const char *, Dwarf_Addr, void *), void *)) \
    X(int, dwfl_linux_proc_report, (Dwfl *, int)) \
    X(int, dwfl_linux_proc_find_elf, (Dwfl_Module *, void **, const char *, Dwarf_Addr, char **, \
        struct Elf **)) \
    X(Dwfl_Module *, dwfl_addrmodule, (Dwfl *, Dwarf_Addr)) \
    X(bool, dwfl_attach_state, (Dwfl *, struct Elf *, int, const Dwfl_Thread_Callbacks *, void *)) \
    X(bool, dwfl_thread_state_registers, (Dwfl_Thread *, int, unsigned, const Dwarf_Word *)) \
    X(void, dwfl_thread_state_register_pc, (Dwfl_Thread *, Dwarf_Word)) \
    X(int, dwfl_getthread_frames, (Dwfl *, int, int (*)(Dwfl_Frame *, void *), void *)) \
    X(bool, dwfl_frame_pc, (Dwfl_Frame *, Dwarf_Addr *, bool *)) \
    X(const char *, dwfl_module_addrname, (Dwfl_Module *, Dwarf_Addr)) \
    X(Dwarf_Die *, dwfl_module_addrdie, (Dwfl_Module *, Dwarf_Addr, Dwarf_Addr *)) \
    X(Dwarf_Die *, dwfl_module_nextcu, (Dwfl_Module *, Dwarf_Die *, Dwarf_Addr *)) \
    X(int, dwfl_module_build_id, (Dwfl_Module *, const unsigned char **, Dwarf_Addr *)) \
    X(int, dwfl_module_getsymtab, (Dwfl_Module *)) \
    X(const char *, dwfl_module_getsym_info, (Dwfl_Module *, int, Elf64_Sym *, Dwarf_Addr *, \
        Elf64_Word *, Elf **, Dwarf_Addr *)) \
    X(Dwarf *, dwfl_module_getdwarf, (Dwfl_Module *, Dwarf_Addr *)) \
    X(Dwarf_CFI *, dwfl_module_eh_cfi, (Dwfl_Module *, Dwarf_Addr *)) \
    X(int, dwarf_cfi_addrframe, (Dwarf_CFI *, Dwarf_Addr, Dwarf_Frame **)) \
    X(int, dwarf_frame_cfa, (Dwarf_Frame *, Dwarf_Op **, size_t *)) \
    X(int, dwarf_entry_breakpoints, (Dwarf_Die *, Dwarf_Addr **)) \
    X(int, dwarf_getlocation, (Dwarf_Attribute *, Dwarf_Op **, size_t *)) \
    X(int, dwarf_getlocation_addr, (Dwarf_Attribute *, Dwarf_Addr, Dwarf_Op **, size_t *, size_t)) \
    X(int, dwarf_getlocation_attr, (Dwarf_Attribute *, const Dwarf_Op *, Dwarf_Attribute *)) \
    X(int, dwarf_formaddr, (Dwarf_Attribute *, Dwarf_Addr *)) \
    X(Dwarf_Die *, dwarf_formref_die, (Dwarf_Attribute *, Dwarf_Die *)) \
    X(int, dwarf_peel_type, (Dwarf_Die *, Dwarf_Die *)) \
    X(Dwarf_Die *, dwarf_diecu, (Dwarf_Die *, Dwarf_Die *, uint8_t *, uint8_t *)) \
    X(int, dwarf_srclang, (Dwarf_Die *)) \
    X(int, dwarf_default_lower_bound, (int, Dwarf_Sword *)) \
    X(const char *, dwarf_decl_file, (Dwarf_Die *)) \
    X(int, dwarf_decl_line, (Dwarf_Die *, int *)) \
    X(int, dwarf_child, (Dwarf_Die *, Dwarf_Die *)) \
    X(int, dwarf_siblingof, (Dwarf_Die *, Dwarf_Die *)) \
    X(int, dwarf_tag, (Dwarf_Die *)) \
    X(int, dwarf_haspc, (Dwarf_Die *, Dwarf_Addr)) \
    X(Dwarf_Attribute *, dwarf_attr, (Dwarf_Die *, unsigned, Dwarf_Attribute *)) \
    X(Dwarf_Attribute *, dwarf_attr_integrate, (Dwarf_Die *, unsigned, Dwarf_Attribute *)) \
    X(const char *, dwarf_formstring, (Dwarf_Attribute *)) \
    X(int, dwarf_formudata, (Dwarf_Attribute *, Dwarf_Word *)) \
    X(Dwarf_Line *, dwarf_getsrc_die, (Dwarf_Die *, Dwarf_Addr)) \
    X(int, dwarf_lineno, (Dwarf_Line *, int *)) \
    X(const char *, dwarf_linesrc, (Dwarf_Line *, Dwarf_Word *, Dwarf_Word *)) \
    X(int, dwarf_getsrcfiles, (Dwarf_Die *, Dwarf_Files **, size_t *)) \
    X(const char *, dwarf_filesrc, (Dwarf_Files *, size_t, Dwarf_Word *, Dwarf_Word *))
/* clang-format on */

/* Valid once kn_elfutils_open() has returned a module. */
extern struct kn_elfutils {
#define KN_MEMBER(result, name, parameters) result(*name) parameters;
    KN_ELFUTILS_FUNCTIONS(KN_MEMBER)
#undef KN_MEMBER
} kn_dw;

/* Whether this machine has the library. */
bool kn_elfutils_load(void);

/* The program or library at `path`, with the addresses that its file has, and with its separate
 * debug file if one is installed under its build id. NULL without elfutils or that file.
 * libdw is not thread-safe, so a module comes with a lock, which kn_elfutils_close() gives up. */
Dwfl_Module *kn_elfutils_open(const char *path);
void kn_elfutils_close(void);

/* The compilation unit that has the code at `address`, or NULL. Its entries' addresses are less by
 * `bias`. */
Dwarf_Die *kn_elfutils_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias);

/* The function of `unit` that has the code at `pc`, and then the blocks and inlined calls that have
 * it, from the outside in. Returns how many. */
int kn_elfutils_scopes(Dwarf_Die *unit, Dwarf_Addr pc, Dwarf_Die *scopes, int most);
