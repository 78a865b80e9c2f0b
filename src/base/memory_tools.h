/* The user's tools that watch memory. A sanitizer does not see into the library, which is not
 * instrumented, and Valgrind does not see what another process or a NIC writes. So they are told.
 *
 * With any of them the entry points take the checker's path; see check/tools.h. */
#pragma once

#include "base/compiler.h"

enum kn_memory_tool { KN_MEMCHECK = 1, KN_ADDRESS_SANITIZER = 2, KN_THREAD_SANITIZER = 4 };

/* Those that the process runs under. It is set before the library's other constructors run. */
extern unsigned kn_memory_tools;

KN_INLINE bool kn_runs_under(unsigned any_of_tools)
{
    return kn_unlikely(kn_memory_tools & any_of_tools);
}

/* These know which bytes are allocated. */
enum { KN_ADDRESS_TOOLS = KN_MEMCHECK | KN_ADDRESS_SANITIZER };

/* Whether the program may access those bytes. The second has the tool report it if not. */
bool kn_tools_are_addressable(const void *address, size_t bytes);
bool kn_tools_check_addresses(const void *address, size_t bytes, bool are_written);

/* Tells Memcheck that the bytes have values, which it may not have seen arrive. */
void kn_tools_mark_defined(const void *address, size_t bytes);
