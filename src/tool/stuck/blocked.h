/* No wave completes once a rank has exited, so mpiexec hears from each whether it only waits. */
#pragma once

void kn_blocked_look(void);
void kn_blocked_note_end_of_wait(void);
