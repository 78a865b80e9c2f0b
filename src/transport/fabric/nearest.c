#include "transport/fabric/nearest.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cpu_list.h"
#include "base/files.h"
#include "base/settings.h"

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
    const struct kn_cpus online = kn_cpus_read("%s/devices/system/node/online", root);
    long least = INT_MAX;
    for (int node = 0; node < KN_MOST_CPUS && next; node++) {
        if (!kn_cpus_have(&online, node))
            continue;
        long distance = strtol(next, &next, 10);
        if (distance < least &&
            kn_cpus_count_common(kn_cpus_read("%s/devices/system/node/node%d/cpulist", root, node),
                                 binding))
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
    const int local_cpus = (int)kn_cpus_count_common(
        kn_cpus_read("%s/class/%s/%s/device/local_cpulist", root, class, port->device), binding);
    if (local_cpus)
        return -local_cpus;
    struct kn_first_line node =
        kn_first_line("%s/class/%s/%s/device/numa_node", root, class, port->device);
    return *node.text ? numa_distance(root, strtol(node.text, NULL, 10), binding) : INT_MAX;
}

/* Keeps the order of equals, and returns how many are nearest. */
static int sort_by_distance(const struct kn_port **ports, int count)
{
    const struct kn_cpus binding = kn_cpus_of_process();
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
