#include "base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

/* Reads one group's limit. "max" and a missing file both give 0. */
typedef double limit_reader(const char *folder, bool unified);

static double read_cpus(const char *folder, bool unified)
{
    struct kn_first_line line =
        kn_first_line("%s/%s", folder, unified ? "cpu.max" : "cpu.cfs_quota_us");
    char *rest;
    double quota = strtod(line.text, &rest);
    double period =
        strtod(unified ? rest : kn_first_line("%s/cpu.cfs_period_us", folder).text, NULL);
    return period > 0 ? quota / period : 0;
}

static double read_memory(const char *folder, bool unified)
{
    const char *file = unified ? "memory.max" : "memory.limit_in_bytes";
    return strtod(kn_first_line("%s/%s", folder, file).text, NULL);
}

/* The kernel takes back cached files before it kills a process. */
static double read_spare_memory(const char *folder, bool unified)
{
    const double limit = read_memory(folder, unified);
    const char *usage = unified ? "memory.current" : "memory.usage_in_bytes";
    const double used =
        strtod(kn_first_line("%s/%s", folder, usage).text, NULL) -
        kn_keyed_number(folder, "memory.stat", unified ? "active_file " : "total_active_file ") -
        kn_keyed_number(folder, "memory.stat", unified ? "inactive_file " : "total_inactive_file ");
    return limit > 0 ? KN_MAX(limit - used, 1) : 0;
}

static double tightest_above(const char *group, bool unified, const char *controller,
                             limit_reader *read_limit)
{
    char folder[PATH_MAX];
    const size_t mount = (size_t)snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s",
                                          unified ? "" : "/", unified ? "" : controller);
    snprintf(folder + mount, sizeof folder - mount, "%s", strcmp(group, "/") != 0 ? group : "");
    double tightest = HUGE_VAL;
    for (; strlen(folder) >= mount; *strrchr(folder, '/') = '\0') {
        const double limit = read_limit(folder, unified);
        if (limit > 0)
            tightest = KN_MIN(tightest, limit);
    }
    return tightest;
}

static bool names_controller(const char *line, const char *controller)
{
    const char *list = strchr(line, ':');
    const size_t length = strlen(controller);
    return list && strncmp(list + 1, controller, length) == 0 && strchr(",:", list[1 + length]);
}

static double tightest_limit(const char *controller, limit_reader *read_limit)
{
    double tightest = HUGE_VAL;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return tightest;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        bool unified = strncmp(line, "0::", 3) == 0;
        const char *group = strchr(line, '/');
        if (group && (unified || names_controller(line, controller))) {
            double limit = tightest_above(group, unified, controller, read_limit);
            tightest = KN_MIN(tightest, limit);
        }
    }
    fclose(groups);
    return tightest;
}

double kn_cpu_quota(void)
{
    return tightest_limit("cpu", read_cpus);
}

double kn_memory_limit(void)
{
    return tightest_limit("memory", read_memory);
}

double kn_spare_memory(void)
{
    const double node = 1024 * kn_keyed_number("/proc", "meminfo", "MemAvailable:");
    const double group = tightest_limit("memory", read_spare_memory);
    return node > 0 ? KN_MIN(node, group) : group;
}
