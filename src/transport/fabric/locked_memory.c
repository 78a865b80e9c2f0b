#include "transport/fabric/locked_memory.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The libraries' own buffers take some tens of MiB for each port and endpoint, and grow under load.
 * Unlike a long message, they have no way round a refusal. */
enum { LEAST_LOCKED_MIB = 256 };

/* The kernel gives the first user namespace this inode. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFD

/* RDMA drivers do not honour a capability that is held only within a container's namespace. */
bool kn_may_lock_any_amount(void)
{
    struct stat users;
    if (stat("/proc/self/ns/user", &users) == 0 && users.st_ino != INITIAL_USER_NAMESPACE)
        return false;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & 1U << CAP_IPC_LOCK;
}

bool kn_can_lock_memory(struct kn_probe_result *result)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_max >= (rlim_t)LEAST_LOCKED_MIB << 20 || kn_may_lock_any_amount() ||
           KN_PROBE_DECLINE(result, KN_OUTCOME_LOCKED_MEMORY,
                            "set ulimit -l to unlimited (memlock in limits.conf, LimitMEMLOCK for "
                            "slurmd)",
                            "the limit on locked memory is %llu KiB, and at least %d MiB is needed",
                            (unsigned long long)limit.rlim_max >> 10, LEAST_LOCKED_MIB);
}
