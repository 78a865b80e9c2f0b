#include "base/sysfs.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpu_list.h"
#include "base/files.h"
#include "base/settings.h"

int kn_sysfs_described_cpus(void)
{
    const char *root = kn_setting_text(KOINE_SYSFS);
    if (strcmp(root, "/sys") == 0)
        return 0;
    const struct kn_cpus online = kn_cpus_read("%s/devices/system/cpu/online", root);
    return (int)kn_cpus_count(&online);
}

size_t kn_sysfs_cache_bytes(int index)
{
    const struct kn_first_line size = kn_first_line("%s/devices/system/cpu/cpu0/cache/index%d/size",
                                                    kn_setting_text(KOINE_SYSFS), index);
    return strtoul(size.text, NULL, 10) << 10;
}
