#pragma once

/* Makes a proved deadlock a finding, and the proof quick. */
void kn_check_deadlocks_start(void);

/* After the job's last barrier, which shows that no kept report was of a true deadlock. */
void kn_check_deadlocks_end(void);
