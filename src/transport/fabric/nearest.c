#include "transport/fabric/nearest.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cpu_list.h"
#include "base/files.h"
#include "base/settings.h"

#define HAS(cpus, number) CPU_ISSET_S(number, sizeof(cpus).set, (cpus).set)

/* Reads a file such as "0-3,8". One that is missing gives the empty set. */
static struct kn_cpus read_list(const char *path)
{
    struct kn_cpus list = {0};
    FILE *file = fopen(path, "re");
    if (!file)
        return list;
    char *line = NULL;
    if (getline(&line, &(size_t){0}, file) > 0)
        for (char *rest = line, *range; (range = strsep(&rest, ",\n")) && *range;) {
            unsigned long first = strtoul(range, &range, 10);
            unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : first;
            for (; first <= last && first < KN_MOST_CPUS; first++)
                CPU_SET_S(first, sizeof list.set, list.set);
        }
    free(line);
    fclose(file);
    return list;
}

static int count_common(const char *path, const struct kn_cpus *binding)
{
    struct kn_cpus cpus = read_list(path);
    CPU_AND_S(sizeof cpus.set, cpus.set, cpus.set, binding->set);
    return CPU_COUNT_S(sizeof cpus.set, cpus.set);
}

/* From that NUMA node to the nearest that has a CPU of the binding. Its file `distance` has a
 * number for each node that is online. */
static int numa_distance(const char *root, long from, const struct kn_cpus *binding)
{
    char path[PATH_MAX], *line = NULL;
    snprintf(path, sizeof path, "%s/devices/system/node/node%ld/distance", root, from);
    FILE *file = fopen(path, "re");
    if (!file)
        return INT_MAX;
    char *next = getline(&line, &(size_t){0}, file) > 0 ? line : NULL;
    fclose(file);
    snprintf(path, sizeof path, "%s/devices/system/node/online", root);
    const struct kn_cpus online = read_list(path);
    long least = INT_MAX;
    for (int node = 0; node < KN_MOST_CPUS && next; node++) {
        if (!HAS(online, node))
            continue;
        long distance = strtol(next, &next, 10);
        snprintf(path, sizeof path, "%s/devices/system/node/node%d/cpulist", root, node);
        if (distance < least && count_common(path, binding))
            least = distance;
    }
    free(line);
    return (int)least;
}

/* Only for comparing. It is negative for a NIC that is local to some of the CPUs. */
static int distance_to(const struct kn_port *port, const struct kn_cpus *binding)
{
    const char *root = kn_setting_text(KOINE_SYSFS);
    const char *class = port->network == KN_NETWORK_SLINGSHOT ? "cxi" : "infiniband";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/class/%s/%s/device/local_cpulist", root, class, port->device);
    int local_cpus = count_common(path, binding);
    if (local_cpus)
        return -local_cpus;
    struct kn_first_line node =
        kn_first_line("%s/class/%s/%s/device/numa_node", root, class, port->device);
    return *node.text ? numa_distance(root, strtol(node.text, NULL, 10), binding) : INT_MAX;
}

/* Keeps the order of equals, and returns how many are nearest. */
static int sort_by_distance(const struct kn_port **ports, int count)
{
    /* The main thread's, since any thread may be the one that opens the fabric. */
    struct kn_cpus binding = {0};
    sched_getaffinity(getpid(), sizeof binding.set, binding.set);
    int distances[KN_MOST_PORTS], nearest = 1;
    for (int i = 0; i < count; i++) {
        const struct kn_port *port = ports[i];
        int distance = distance_to(port, &binding), at = i;
        for (; at > 0 && distances[at - 1] > distance; at--) {
            distances[at] = distances[at - 1];
            ports[at] = ports[at - 1];
        }
        distances[at] = distance;
        ports[at] = port;
    }
    while (nearest < count && distances[nearest] == distances[0])
        nearest++;
    return nearest;
}

int kn_take_share_of_ports(const struct kn_port **ports, int count, int local_rank, int local_ranks)
{
    if (count < 2)
        return count;
    const int nearest = sort_by_distance(ports, count), sockets = count / nearest;
    /* The ranks that have the same nearest NICs are consecutive, or, if ranks were dealt to the
     * sockets in turn, `sockets` apart. Skipping a NIC once in each period spreads both evenly. */
    int period = nearest;
    while (period % sockets)
        period += nearest;
    const int first = local_rank + local_rank / period;
    const int neighbours = (local_ranks + sockets - 1) / sockets;

    /* Further NICs are those that the neighbours do not begin with. */
    const struct kn_port *left[KN_MOST_PORTS];
    memcpy(left, ports, sizeof *left * nearest);
    for (int i = 0; i < nearest; i++) {
        int at = (first + i * neighbours) % nearest;
        while (!left[at])
            at = (at + 1) % nearest;
        ports[i] = left[at];
        left[at] = NULL;
    }
    return (count + local_ranks - 1) / local_ranks;
}
