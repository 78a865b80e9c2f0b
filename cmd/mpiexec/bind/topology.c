#include "bind/topology.h"

#include <dlfcn.h>
#include <hwloc.h>
#include <stdlib.h>

#include "base/settings.h"
#include "common/hwloc_library.h"
#include "common/pool.h"

#define HWLOC_FUNCTIONS(X)                                                                         \
    X(topology_init)                                                                               \
    X(topology_set_flags) X(topology_load) X(topology_destroy) X(get_type_depth) X(get_obj_by_depth)

static struct {
#define DECLARE(name) __typeof__(hwloc_##name) *name;
    HWLOC_FUNCTIONS(DECLARE)
} hwloc;

static bool is_described;

void kn_topology_accept_description(void)
{
    is_described = kn_env("HWLOC_SYNTHETIC") || kn_env("HWLOC_XMLFILE");
}

bool kn_topology_is_described(void)
{
    return is_described;
}

static struct kn_cpu lone_cpu(unsigned number)
{
    return (struct kn_cpu){number, {[KN_LEVEL_THREAD] = number, [KN_LEVEL_CORE] = number}};
}

struct kn_cpu_group kn_topology_flat(void)
{
    struct kn_cpus allowed = kn_cpus_allowed();
    size_t total = kn_cpus_count(&allowed);
    struct kn_cpu *cpus = kn_pool_alloc(total, sizeof *cpus);
    for (unsigned number = 0, count = 0; count < total; number++)
        if (kn_cpus_have(&allowed, number))
            cpus[count++] = lone_cpu(number);
    return (struct kn_cpu_group){cpus, total};
}

static bool open_library(void)
{
    void *library = dlopen(KN_HWLOC_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
#define FIND(name) &&(hwloc.name = dlsym(library, "hwloc_" #name))
    return library HWLOC_FUNCTIONS(FIND);
}

/* A level that the machine lacks counts as the whole machine, but for the core. */
static struct kn_cpu describe(hwloc_obj_t thread)
{
    static const hwloc_obj_type_t types[] = {
        [KN_LEVEL_CORE] = HWLOC_OBJ_CORE,     [KN_LEVEL_L1] = HWLOC_OBJ_L1CACHE,
        [KN_LEVEL_L2] = HWLOC_OBJ_L2CACHE,    [KN_LEVEL_L3] = HWLOC_OBJ_L3CACHE,
        [KN_LEVEL_NUMA] = HWLOC_OBJ_NUMANODE, [KN_LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE};
    struct kn_cpu cpu = lone_cpu(thread->os_index);
    unsigned above_cpus = KN_MOST_CPUS;
    for (hwloc_obj_t object = thread; object; object = object->parent) {
        for (size_t level = KN_LEVEL_CORE; level <= KN_LEVEL_PACKAGE; level++)
            if (object->type == types[level])
                cpu.within[level] = above_cpus + object->logical_index;
        /* Memory hangs beside the tree, from the object whose CPUs are near it. */
        if (object->memory_first_child && !cpu.within[KN_LEVEL_NUMA])
            cpu.within[KN_LEVEL_NUMA] = above_cpus + object->memory_first_child->logical_index;
    }
    return cpu;
}

static struct kn_cpu_group list_cpus(hwloc_topology_t topology)
{
    struct kn_cpus allowed = kn_cpus_allowed();
    int depth = hwloc.get_type_depth(topology, HWLOC_OBJ_PU);
    struct kn_cpu *cpus = NULL;
    size_t count = 0;
    for (hwloc_obj_t thread = hwloc.get_obj_by_depth(topology, depth, 0); thread;
         thread = thread->next_cousin)
        if (is_described || kn_cpus_have(&allowed, thread->os_index))
            KN_APPEND(cpus, count) = describe(thread);
    return (struct kn_cpu_group){cpus, count};
}

/* hwloc's plug-ins scan PCI buses and open displays, and its x86 back end visits every CPU. Only
 * the environment can keep them from being loaded, so it is changed for the time being. */
static struct kn_cpu_group discover(void)
{
    char **users = environ;
    struct kn_words changed =
        kn_words_split("HWLOC_PLUGINS_PATH=/dev/null HWLOC_HIDE_ERRORS=2", " ");
    /* With this variable, hwloc passes over any description. */
    if (!is_described)
        kn_words_add(&changed, "HWLOC_COMPONENTS=-x86");
    for (char **variable = users; *variable; variable++)
        kn_words_add(&changed, *variable);
    environ = changed.items;

    struct kn_cpu_group machine = {0};
    hwloc_topology_t topology;
    if (hwloc.topology_init(&topology) == 0) {
#if HWLOC_API_VERSION >= 0x20800
        /* These read several files for each CPU. An older library refuses, and reads them. */
        hwloc.topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
                                               HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                               HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
        if (hwloc.topology_load(topology) == 0)
            machine = list_cpus(topology);
        hwloc.topology_destroy(topology);
    }
    environ = users;
    return machine;
}

struct kn_cpu_group kn_topology_load(const char **why)
{
    static struct kn_cpu_group machine;
    if (machine.count)
        return machine;
    if (!open_library()) {
        *why = kn_pool_format("hwloc 2 cannot be loaded (%s)", dlerror());
        return machine;
    }
    *why = "hwloc cannot read the machine's topology";
    machine = discover();
    return machine;
}

size_t kn_cpu_group_split(struct kn_cpu_group group, enum kn_level level,
                          struct kn_cpu_group **parts)
{
    size_t count = 0;
    *parts = kn_pool_alloc(group.count, sizeof **parts);
    for (size_t i = 0; i < group.count; i++) {
        if (i == 0 || group.cpus[i].within[level] != group.cpus[i - 1].within[level])
            (*parts)[count++].cpus = &group.cpus[i];
        (*parts)[count - 1].count++;
    }
    return count;
}
