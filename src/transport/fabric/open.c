/* Deciding whether a fabric can be had, and loading and opening its library. */
#include <dlfcn.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/settings.h"
#include "transport/choice.h"
#include "transport/fabric/state.h"
#include "wireup/wireup.h"

/* Queues and buffers take some tens of MiB, and each zcopy chunk its length. */
enum { LEAST_LOCKED_MIB = 256 };

void kn_text_append(char *list, size_t room, const char *format, ...)
{
    size_t used = strlen(list);
    if (used && used + 1 < room)
        list[used++] = ',';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(list + used, room - used, format, arguments);
    va_end(arguments);
}

/* A library stays loaded, as it may have threads and exit handlers. */
static void *load(const struct kn_fabric *fabric, struct kn_probe_result *result)
{
    const char *list = kn_setting_text(fabric->setting);
    char *paths = kn_copy_string(*list ? list : fabric->file), tried[200] = "";
    void *found = NULL;
    for (char *rest = paths; rest && !found;) {
        const char *path = strsep(&rest, ":\r\n");
        if (!*path)
            continue;
        void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
        found = library && fabric->driver->bind(library, result) ? library : NULL;
        if (!library)
            kn_text_append(tried, sizeof tried, " %s", dlerror());
        else if (!found)
            kn_text_append(tried, sizeof tried, " %s is too old, or another library", path);
    }
    free(paths);
    if (found)
        return found;
    result->outcome = KN_OUTCOME_NO_LIBRARY;
    kn_decline(&result->remedy, "install %s, or name its %s in %s", fabric->title, fabric->file,
               kn_settings[fabric->setting].name);
    kn_decline(&result->why, "%s cannot be loaded:%s", fabric->title, tried);
    return NULL;
}

static bool may_lock_any_amount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & 1U << CAP_IPC_LOCK;
}

static bool can_lock_memory(struct kn_probe_result *result)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_max >= (rlim_t)LEAST_LOCKED_MIB << 20 || may_lock_any_amount() ||
           KN_PROBE_DECLINE(result, KN_OUTCOME_LOCKED_MEMORY,
                            "set ulimit -l to unlimited (memlock in limits.conf, LimitMEMLOCK for "
                            "slurmd)",
                            "the limit on locked memory is %llu KiB, and at least %d MiB is needed",
                            (unsigned long long)limit.rlim_max >> 10, LEAST_LOCKED_MIB);
}

/* The probe result if no port is up. It names the port that is the greatest loss, and gives that.
 */
static unsigned judge_ports_down(const struct kn_hardware *hardware, unsigned networks,
                                 struct kn_probe_result *result)
{
    unsigned greatest = 0;
    result->outcome = KN_OUTCOME_NO_HARDWARE;
    kn_decline(&result->why, "this node has no card for it");
    for (int i = hardware->count - 1; i >= 0; i--) {
        const struct kn_port *port = &hardware->ports[i];
        unsigned loss = kn_port_loss(hardware, port);
        if (!(networks & 1U << port->network) || port->is_up || loss < greatest)
            continue;
        greatest = loss;
        kn_decline(&result->why, "%s port %d of %s is %s", kn_network_name(port->network),
                   port->number, port->device, port->state);
        if (loss)
            kn_probe_decline(result, KN_OUTCOME_PORT_DOWN,
                             strcmp(port->state, "INIT") == 0
                                 ? "start the network's subnet manager"
                                 : "check its cable and its port at the switch");
    }
    return greatest;
}

/* Leaves the driver's ports that are up; false if there is none. */
static bool narrow(struct kn_hardware *hardware, unsigned networks)
{
    int kept = 0;
    for (int i = 0; i < hardware->count; i++)
        if (networks & 1U << hardware->ports[i].network && hardware->ports[i].is_up)
            hardware->ports[kept++] = hardware->ports[i];
    hardware->count = kept;
    return kept;
}

static bool start(struct kn_fabric *fabric, const struct kn_fabric_hints *hints,
                  struct kn_probe_result *result)
{
    if (hints->hardware.count && !can_lock_memory(result) && !hints->is_demanded)
        return false;
    if (fabric->driver->open(hints, result) &&
        (fabric->workers[0] = kn_fabric_worker_open(fabric, result)))
        return true;
    kn_fabric_close_library(fabric);
    result->device[0] = '\0';
    return false;
}

static bool open_fabric(struct kn_fabric *fabric, struct kn_fabric_hints *hints, bool always_loads,
                        struct kn_probe_result *result)
{
    const struct kn_driver *driver = fabric->driver;
    hints->idle_gigabits = judge_ports_down(&hints->hardware, fabric->networks, result);
    const struct kn_port *best = hints->hardware.ports;
    bool has_idle_nic =
        hints->hardware.count && best->is_up && hints->idle_gigabits > best->gigabits;
    bool is_wanted = narrow(&hints->hardware, fabric->networks) || hints->is_demanded;
    if (!is_wanted && !always_loads)
        return false;
    if (!driver)
        return is_wanted && KN_PROBE_DECLINE(result, KN_OUTCOME_NO_LIBRARY,
                                             "build Koine with that library's headers",
                                             "this Koine was built without %s", fabric->title);
    struct kn_probe_result unwanted = *result;
    struct kn_process_state *process = kn_process_state_save();
    driver->environment(hints, process);
    void *library = load(fabric, result);
    if (library)
        driver->environment(hints, process);
    bool is_open = library && is_wanted && start(fabric, hints, result);
    kn_process_state_restore(process, hints->is_late, library);
    if (!is_wanted) {
        memcpy(unwanted.library, result->library, sizeof unwanted.library);
        *result = unwanted;
    }
    if (is_open) {
        result->outcome = KN_OUTCOME_OPEN;
        result->why = has_idle_nic ? unwanted.why : (struct kn_reason){""};
        result->remedy = has_idle_nic ? unwanted.remedy : (struct kn_reason){""};
    }
    return is_open;
}

static void add_network(struct kn_capability *capability, struct kn_network_id network)
{
    for (int i = 0; i < capability->network_count; i++)
        if (capability->networks[i].kind == network.kind &&
            capability->networks[i].subnet == network.subnet)
            return;
    if (capability->network_count < KN_MOST_NETWORKS)
        capability->networks[capability->network_count++] = network;
}

static void describe(const struct kn_fabric *fabric, const struct kn_fabric_hints *hints,
                     struct kn_capability *capability)
{
    capability->protocol = fabric->protocol;
    capability->subtransports = fabric->subtransports;
    capability->address_bytes = fabric->workers[0]->address_bytes;
    /* A demanded fabric uses whatever the library finds. */
    if (hints->is_demanded)
        add_network(capability, (struct kn_network_id){KN_NETWORK_OTHER, capability->gigabits, 0});
    for (int i = 0; i < hints->hardware.count && !hints->is_demanded; i++) {
        const struct kn_port *port = &hints->hardware.ports[i];
        if (!(fabric->unused_ports >> i & 1))
            add_network(capability,
                        (struct kn_network_id){port->network, port->gigabits, port->subnet});
    }
}

/* The libraries rewrite those functions in place, under any thread that is running them. */
static bool allows_memory_hooks(bool is_late)
{
    return !is_late;
}

bool kn_fabric_probe(const struct kn_transport *transport, struct kn_probe *probe)
{
    struct kn_fabric *fabric = KN_CONTAINER(transport, struct kn_fabric, transport);
    struct kn_fabric_hints hints = {.is_demanded = probe->is_demanded,
                                    .is_late = probe->is_late,
                                    .spans_nodes = kn_job.nodes > 1 || probe->is_late,
                                    .allows_memory_hooks = allows_memory_hooks(probe->is_late),
                                    .ranks = kn_job.size,
                                    .local_ranks = kn_job.local_size,
                                    .local_rank = kn_job.local_rank,
                                    .job_name = kn_job.name};
    kn_hardware_scan(kn_setting_text(KOINE_SYSFS), &hints.hardware);
    fabric->is_open = open_fabric(fabric, &hints, false, probe->result);
    unsigned gigabits = hints.hardware.count ? hints.hardware.ports[0].gigabits : 0;
    probe->capability->gigabits =
        fabric->is_open ? gigabits : KN_MAX(gigabits, hints.idle_gigabits);
    if (fabric->is_open) {
        describe(fabric, &hints, probe->capability);
        probe->address = fabric->workers[0]->address;
    }
    return fabric->is_open;
}

bool kn_fabric_inspect(int place, struct kn_probe_result *result)
{
    if (place >= KN_FABRICS)
        return false;
    struct kn_fabric *fabric = kn_fabrics[place];
    *result = (struct kn_probe_result){0};
    snprintf(result->name, sizeof result->name, "%s", fabric->transport.name);
    struct kn_fabric_hints hints = {.spans_nodes = true,
                                    .allows_memory_hooks = allows_memory_hooks(false),
                                    .ranks = 2,
                                    .local_ranks = 1};
    kn_hardware_scan(kn_setting_text(KOINE_SYSFS), &hints.hardware);
    bool is_left_out = kn_transport_is_left_out(result->name, &hints.is_demanded);
    if (is_left_out)
        hints.hardware.count = 0;
    if (open_fabric(fabric, &hints, true, result))
        kn_fabric_close_library(fabric);
    if (is_left_out)
        KN_PROBE_DECLINE(result, KN_OUTCOME_LEFT_OUT, "", "KOINE_TRANSPORTS leaves it out");
    return true;
}
