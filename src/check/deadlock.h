#pragma once

/* Makes a proved deadlock a finding, and the proof quick. */
void kn_check_deadlocks_start(void);
