/* elfutils' libdw, which reads debug information. It is loaded when first needed, and never in a
 * signal handler. The build needs none of its headers: tests/crash/test_elfutils.py compares these
 * declarations with them. */
#pragma once

#include "base/compiler.h"

#define KN_ELFUTILS_LIBRARY "libdw.so.1"

#ifndef _LIBDWFL_H
typedef uint64_t Dwarf_Addr, Dwarf_Word;
typedef struct Dwfl Dwfl;
typedef struct Dwfl_Module Dwfl_Module;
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
    void *find_elf, *find_debuginfo, *section_address;
    char **debuginfo_path;
} Dwfl_Callbacks;

enum {
    DW_TAG_class_type = 0x02,
    DW_TAG_lexical_block = 0x0b,
    DW_TAG_structure_type = 0x13,
    DW_TAG_inlined_subroutine = 0x1d,
    DW_TAG_module = 0x1e,
    DW_TAG_subprogram = 0x2e,
    DW_TAG_namespace = 0x39,

    DW_AT_name = 0x03,
    DW_AT_comp_dir = 0x1b,
    DW_AT_call_file = 0x58,
    DW_AT_call_line = 0x59,
    DW_AT_linkage_name = 0x6e,
};
#endif

/* clang-format off */
#define KN_ELFUTILS_FUNCTIONS(X) \
    X(Dwfl *, dwfl_begin, (const Dwfl_Callbacks *)) \
    X(void, dwfl_end, (Dwfl *)) \
    X(Dwfl_Module *, dwfl_report_elf, (Dwfl *, const char *, const char *, int, Dwarf_Addr, bool)) \
    X(int, dwfl_report_end, (Dwfl *, \
        int (*)(Dwfl_Module *, void *, const char *, Dwarf_Addr, void *), void *)) \
    X(const char *, dwfl_module_addrname, (Dwfl_Module *, Dwarf_Addr)) \
    X(Dwarf_Die *, dwfl_module_addrdie, (Dwfl_Module *, Dwarf_Addr, Dwarf_Addr *)) \
    X(Dwarf_Die *, dwfl_module_nextcu, (Dwfl_Module *, Dwarf_Die *, Dwarf_Addr *)) \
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
