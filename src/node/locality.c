#include "node/locality.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cpu_list.h"
#include "base/settings.h"
#include "base/sysfs.h"
#include "node/node.h"
#include "wireup/wireup.h"

enum { MOST_NUMA_NODES = 1024 }; /* Linux's own limit */

static int lowest(const struct kn_cpus *cpus)
{
    int cpu = 0;
    while (cpu < KN_MOST_CPUS && !kn_cpus_have(cpus, cpu))
        cpu++;
    return cpu;
}

static bool holds(struct kn_cpus domain, const struct kn_cpus *binding)
{
    return kn_cpus_count_common(domain, binding) == kn_cpus_count(binding);
}

/* A domain is known by its lowest CPU. */
static int16_t find_domain(const char *root, const char *list, const struct kn_cpus *binding)
{
    const struct kn_cpus domain =
        kn_cpus_read("%s/devices/system/cpu/cpu%d/%s", root, lowest(binding), list);
    return (int16_t)(holds(domain, binding) ? lowest(&domain) : KN_ANYWHERE);
}

static int16_t find_numa_node(const char *root, const struct kn_cpus *binding)
{
    const struct kn_cpus nodes = kn_cpus_read("%s/devices/system/node/online", root);
    for (int node = 0; node < MOST_NUMA_NODES; node++)
        if (kn_cpus_have(&nodes, node) &&
            holds(kn_cpus_read("%s/devices/system/node/node%d/cpulist", root, node), binding))
            return (int16_t)node;
    return KN_ANYWHERE;
}

struct kn_locality kn_locality_find(void)
{
    const char *root = kn_setting_text(KOINE_SYSFS);
    const int described = kn_sysfs_described_cpus();
    struct kn_cpus binding = {0};
    if (described)
        CPU_SET_S(kn_job.local_rank % described, sizeof binding.set, binding.set);
    else
        binding = kn_cpus_of_process();
    return (struct kn_locality){
        .socket = find_domain(root, "topology/core_siblings_list", &binding),
        .numa_node = find_numa_node(root, &binding),
        .cache_group = find_domain(root, "cache/index3/shared_cpu_list", &binding)};
}

/* A policy on the range, from mbind(), would outlast the region in the node's file. */
bool kn_prefer_numa_node(int numa_node)
{
    enum { BITS = 8 * sizeof(long) };
    int mode;
    if (numa_node == KN_ANYWHERE || numa_node == kn_own_process_block->locality.numa_node ||
        syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0) != 0 || mode != MPOL_DEFAULT)
        return false;
    unsigned long nodes[MOST_NUMA_NODES / BITS] = {0};
    nodes[numa_node / BITS] = 1UL << numa_node % BITS;
    /* The kernel ignores the last bit that it is told of. */
    return syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes, MOST_NUMA_NODES + 1) == 0;
}

void kn_prefer_no_numa_node(void)
{
    syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0);
}
