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
    struct kn_first_line online = kn_first_line("%s/devices/system/cpu/online", root);
    unsigned long count = 0;
    for (char *rest = online.text, *range; (range = strsep(&rest, ",")) && *range;) {
        const unsigned long first = strtoul(range, &range, 10);
        count += *range == '-' ? strtoul(range + 1, NULL, 10) - first + 1 : 1;
    }
    return (int)KN_MIN(count, KN_MOST_CPUS);
}

size_t kn_sysfs_cache_bytes(int index)
{
    const struct kn_first_line size = kn_first_line("%s/devices/system/cpu/cpu0/cache/index%d/size",
                                                    kn_setting_text(KOINE_SYSFS), index);
    return strtoul(size.text, NULL, 10) << 10;
}
