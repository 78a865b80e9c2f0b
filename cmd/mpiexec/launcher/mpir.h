/* The MPIR process acquisition interface, by which a parallel debugger finds a job's ranks. It
 * reads and sets these in mpiexec's memory, so the names and types are fixed. mpir.list exports
 * them. */
#pragma once

typedef struct MPIR_PROCDESC {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_NULL, MPIR_DEBUG_SPAWNED, MPIR_DEBUG_ABORTING };

/* By rank in the first MPI_COMM_WORLD. */
extern MPIR_PROCDESC *volatile MPIR_proctable;
extern volatile int MPIR_proctable_size;
/* The debugger sets it. */
extern volatile int MPIR_being_debugged;
extern volatile int MPIR_debug_state;
extern char *volatile MPIR_debug_abort_string;

/* The debugger has a breakpoint here, and then looks at MPIR_debug_state. */
void MPIR_Breakpoint(void);
