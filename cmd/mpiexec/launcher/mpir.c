/* This file is always built with -g, since debuggers take the table's layout from that. */
#include "launcher/mpir.h"

MPIR_PROCDESC *volatile MPIR_proctable;
volatile int MPIR_proctable_size;
volatile int MPIR_being_debugged;
volatile int MPIR_debug_state;
char *volatile MPIR_debug_abort_string;

/* Only their presence counts. mpiexec is no rank; and it releases the ranks itself, so they have no
 * MPIR_debug_gate and a debugger may attach to only some. */
__attribute__((used)) int MPIR_i_am_starter, MPIR_partial_attach_ok;

__attribute__((used, noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}
