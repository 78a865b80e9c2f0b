/* Deciding whether a fabric can be had, and loading and opening its library. */
#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/settings.h"
#include "base/thread_sanitizer.h"
#include "transport/choice.h"
#include "transport/fabric/locked_memory.h"
#include "transport/fabric/state.h"
#include "transport/fabric/unmap_monitor.h"
#include "wireup/wireup.h"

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

/* A library that has opened stays loaded, as it may have threads and exit handlers. */
static void *load(const struct kn_fabric *fabric, struct kn_probe_result *result)
{
    const char *list = kn_setting_text(fabric->setting);
    char *paths = kn_copy_string(*list ? list : fabric->file), tried[200] = "";
    void *found = NULL;
    for (char *rest = paths; rest && !found;) {
        const char *path = strsep(&rest, ":\r\n");
        if (!*path)
            continue;
        kn_tsan_expect_other_threads();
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

/* The probe result if no port is up. It names the port that is the greatest loss, and gives that.
 */
static unsigned judge_ports_down(const struct kn_hardware *hardware, unsigned networks,
                                 struct kn_probe_result *result)
{
    unsigned greatest = 0;
    result->outcome = KN_OUTCOME_NO_HARDWARE;
    kn_decline(&result->why, "this node has no NIC for it");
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

/* A choice of the driver's that fails to open a worker gives way to the next. If none is left, the
 * result is the first failure. */
static bool start(struct kn_fabric *fabric, struct kn_fabric_hints *hints,
                  struct kn_probe_result *result)
{
    if (hints->hardware.count && !kn_can_lock_memory(result) && !hints->is_demanded)
        return false;
    const struct kn_probe_result untried = *result;
    for (hints->failed_attempts = 0;; hints->failed_attempts++) {
        struct kn_probe_result attempt = untried;
        bool has_choice = fabric->driver->open(hints, &attempt);
        fabric->workers[0] = has_choice ? kn_fabric_worker_open(fabric, &attempt) : NULL;
        if (fabric->workers[0] || !hints->failed_attempts)
            *result = attempt;
        if (fabric->workers[0])
            break;
        kn_fabric_close_library(fabric);
        result->device[0] = '\0';
        if (!has_choice)
            return false;
    }
    if (fabric->driver->inspect_worker)
        fabric->driver->inspect_worker(fabric->workers[0]);
    if (kn_setting_auto_switch(KOINE_GPU_RDMA) == KN_SWITCH_OFF)
        fabric->device_memory_problem = "KOINE_GPU_RDMA is off";
    return true;
}

/* False if it stays, because something else in the process uses it. */
static bool unload(void *library)
{
    struct link_map *object;
    if (dlinfo(library, RTLD_DI_LINKMAP, &object) != 0)
        return false;
    char *path = kn_copy_string(object->l_name);
    dlclose(library);
    bool is_gone = !dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    free(path);
    return is_gone;
}

static int is_of_cuda(struct dl_phdr_info *library, size_t size, void *unused)
{
    return strncmp(basename(library->dlpi_name), "libcuda", strlen("libcuda")) == 0;
}

/* The driver or the runtime must be there before the first network library, which may load both. */
static bool expects_device_memory(void)
{
    static int has_cuda = -1;
    if (has_cuda < 0)
        has_cuda = dl_iterate_phdr(is_of_cuda, NULL);
    const enum kn_auto_switch setting = kn_setting_auto_switch(KOINE_GPU_RDMA);
    if (!kn_setting_switch(KOINE_GPU_BUFFERS))
        return false;
    return setting == KN_SWITCH_AUTO
               ? has_cuda || strstr(kn_setting_text(KOINE_MEMORY_KINDS), "cuda")
               : setting == KN_SWITCH_ON;
}

static bool load_and_start(struct kn_fabric *fabric, struct kn_fabric_hints *hints, bool is_wanted,
                           struct kn_probe_result *result)
{
    const bool wants_cache = is_wanted && kn_setting_size(KOINE_REGISTRATION_CACHE);
    if (wants_cache)
        kn_unmap_monitor_retain();
    hints->monitors_unmapping = kn_unmap_monitor_is_running();
    hints->expects_device_memory = expects_device_memory();
    struct kn_process_state *process = kn_process_state_save();
    fabric->driver->environment(hints, process, false);
    void *library = load(fabric, result);
    if (library)
        fabric->driver->environment(hints, process, true);
    bool is_open = library && is_wanted && start(fabric, hints, result);
    /* libfabric reads its settings once, so only a fresh copy can do without one that is stale. */
    bool has_stale_setting = result->outcome == KN_OUTCOME_RULED_OUT && *result->ignored.text;
    if (library && !is_open && has_stale_setting && unload(library)) {
        hints->ignores_settings = true;
        library = load(fabric, result);
        if (library)
            fabric->driver->environment(hints, process, true);
        is_open = library && start(fabric, hints, result);
    }
    if (!is_open)
        result->ignored.text[0] = '\0';
    kn_process_state_restore(process, hints->is_late, library);
    if (wants_cache)
        kn_unmap_monitor_release();
    return is_open;
}

static bool has_port_up(const struct kn_hardware *hardware, unsigned networks)
{
    for (int i = 0; i < hardware->count; i++)
        if (networks & 1U << hardware->ports[i].network && hardware->ports[i].is_up)
            return true;
    return false;
}

/* A fabric opens on one network. Its own go first, since peers that have the other fabric will have
 * opened it on those. */
static unsigned networks_to_try(const struct kn_fabric *fabric, const struct kn_fabric_hints *hints)
{
    const struct kn_fabric *other = fabric->backs_up;
    if (!other)
        return fabric->networks;
    bool takes_over = hints->is_late || (hints->is_demanded && !other->is_open) ||
                      (other->has_failed && !has_port_up(&hints->hardware, fabric->networks));
    return fabric->networks | (takes_over ? other->networks : 0);
}

static bool open_fabric(struct kn_fabric *fabric, struct kn_fabric_hints *hints, bool always_loads,
                        struct kn_probe_result *result)
{
    hints->idle_gigabits = judge_ports_down(&hints->hardware, fabric->networks, result);
    const struct kn_port *best = hints->hardware.ports;
    bool has_idle_nic =
        hints->hardware.count && best->is_up && hints->idle_gigabits > best->gigabits;
    /* The other fabric has already told what is wrong with its own networks. */
    bool reports_failure =
        has_port_up(&hints->hardware, fabric->networks) || hints->is_demanded || hints->is_late;
    bool is_wanted = narrow(&hints->hardware, networks_to_try(fabric, hints)) || hints->is_demanded;
    if (!is_wanted && !always_loads)
        return false;
    struct kn_probe_result unwanted = *result;
    bool is_open = fabric->driver
                       ? load_and_start(fabric, hints, is_wanted, result)
                       : KN_PROBE_DECLINE(result, KN_OUTCOME_NO_LIBRARY,
                                          "build Koine with that library's headers",
                                          "this Koine was built without %s", fabric->title);
    if (is_open) {
        result->outcome = KN_OUTCOME_OPEN;
        result->why = has_idle_nic ? unwanted.why : (struct kn_reason){""};
        result->remedy = has_idle_nic ? unwanted.remedy : (struct kn_reason){""};
    } else if (!is_wanted || !reports_failure) {
        memcpy(unwanted.library, result->library, sizeof unwanted.library);
        if (is_wanted && unwanted.outcome == KN_OUTCOME_NO_HARDWARE)
            unwanted.why = result->why;
        *result = unwanted;
    }
    fabric->has_failed =
        result->outcome == KN_OUTCOME_NO_LIBRARY || result->outcome == KN_OUTCOME_FAILED;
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

/* The libraries rewrite those functions in place, under any thread that is running them. A
 * sanitizer's run-time calls them where the hooks cannot run. */
static bool allows_memory_hooks(bool is_late)
{
    return !is_late && kn_setting_size(KOINE_REGISTRATION_CACHE) &&
           !dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace");
}

bool kn_fabric_probe(const struct kn_transport *transport, struct kn_probe *probe)
{
    struct kn_fabric *fabric = KN_CONTAINER(transport, struct kn_fabric, transport);
    struct kn_fabric_hints hints = {.is_demanded = probe->is_demanded,
                                    .is_late = probe->is_late,
                                    .spans_nodes = kn_job.nodes > 1 || probe->is_late,
                                    .serves_own_node = kn_job.local_size > 1 &&
                                                       !kn_better_transport_is_used(transport),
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
