/* The limits of this process's control groups, and of their ancestors. HUGE_VAL means none. */
#pragma once

/* How many CPUs' worth of time the process's group may use. */
double kn_cpu_quota(void);

/* How many bytes of memory it may. */
double kn_memory_limit(void);

/* How many more it could take now, within that limit and the node's memory. */
double kn_spare_memory(void);
