#include "base/cpu_list.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

unsigned kn_cpus_count_common(struct kn_cpus these, const struct kn_cpus *those)
{
    CPU_AND_S(sizeof these.set, these.set, these.set, those->set);
    return kn_cpus_count(&these);
}

struct kn_cpus kn_cpus_of_process(void)
{
    struct kn_cpus cpus = {0};
    sched_getaffinity(getpid(), sizeof cpus.set, cpus.set);
    return cpus;
}

struct kn_cpus kn_cpus_read(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    struct kn_cpus cpus = {0};
    FILE *file = fopen(path, "re");
    if (!file)
        return cpus;
    char *line = NULL;
    if (getline(&line, &(size_t){0}, file) > 0)
        for (char *rest = line, *range; (range = strsep(&rest, ",\r\n")) && *range;) {
            unsigned long first = strtoul(range, &range, 10);
            unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : first;
            for (; first <= last && first < KN_MOST_CPUS; first++)
                CPU_SET_S(first, sizeof cpus.set, cpus.set);
        }
    free(line);
    fclose(file);
    return cpus;
}

char *kn_cpu_list(const struct kn_cpus *cpus)
{
    char *list = kn_allocate(CPU_COUNT_S(sizeof cpus->set, cpus->set) + 1, sizeof "8191");
    char *end = list;
    for (unsigned cpu = 0; cpu < KN_MOST_CPUS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof cpus->set, cpus->set))
            continue;
        unsigned first = cpu;
        while (CPU_ISSET_S(cpu + 1, sizeof cpus->set, cpus->set))
            cpu++;
        end += sprintf(end, "%s%u", end > list ? "," : "", first);
        if (cpu > first)
            end += sprintf(end, "-%u", cpu);
    }
    return list;
}
