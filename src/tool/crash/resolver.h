/* elfutils cannot run in a process that has crashed. So that starts `koine` as its resolver, which
 * turns its sites into the lines of the report. */
#pragma once

#include "tool/crash/trace.h"

#define KN_RESOLVER_FLAG "--resolve-stack"

enum { KN_STACK_TEXT_BYTES = 16 << 10 };

/* Notes what it takes to start one. */
void kn_resolver_prepare(void);

/* Writes a line for each frame. If the resolver fails or is late, they have only the symbols. */
void kn_resolve_trace(const struct kn_trace *trace, char text[KN_STACK_TEXT_BYTES]);

/* The resolver's main(), with the words after the flag: a descriptor, and the sites. */
_Noreturn void kn_resolver_run(char **arguments);
