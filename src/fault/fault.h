/* Fault tolerance (ULFM): failed members, revoking, agreeing and shrinking. */
#pragma once

/* With endpoint 0's lock, before any peer can send. */
void kn_fault_start(void);
