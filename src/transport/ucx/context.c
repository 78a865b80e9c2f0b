/* Making UCX's context: which ports it gets, and which of the user's settings are stale. What is
 * set here holds for this context alone, and only where the user has left UCX's default. */
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "transport/ucx/operations.h"
#include "transport/ucx/resources.h"
#include "wireup/wireup.h"

/* The settings by which users narrow UCX's choice, without their prefix. */
enum { TLS = 1, NET_DEVICES = 2 };

enum { DEFAULT_RAILS = 2 };

struct attempt {
    /* Those of the settings to do without. */
    unsigned ignored;
    /* UCX is to get the ports that are like this one; or, for NULL, all that it finds. */
    const struct kn_port *model;

    ucs_status_t status;
    /* Whether the user's list of devices was used instead. */
    bool obeys_devices;
    /* Whether the user's settings leave UCX's TCP, which Koine's list of devices hides. */
    bool allows_tcp;
    struct kn_ucx_resources found;
};

struct port_name {
    char text[64];
};

static struct port_name name_of(const struct kn_port *port)
{
    struct port_name name;
    snprintf(name.text, sizeof name.text, "%s:%d", port->device, port->number);
    return name;
}

/* For a setting that lists what is allowed, or after a caret what is not. */
static bool allows(const char *setting, const char *item)
{
    bool excludes = *setting == '^';
    return kn_ucx_lists(setting, "all") || kn_ucx_lists(setting + excludes, item) != excludes;
}

/* As bits. */
static uint64_t ports_allowed(const struct kn_hardware *hardware, const char *devices)
{
    uint64_t ports = 0;
    for (int i = 0; i < hardware->count; i++)
        ports |= (uint64_t)allows(devices, name_of(&hardware->ports[i]).text) << i;
    return ports;
}

static uint64_t ports_like(const struct kn_hardware *hardware, const struct kn_port *model)
{
    uint64_t ports = 0;
    for (int i = 0; i < hardware->count; i++)
        ports |= (uint64_t)kn_ports_are_alike(&hardware->ports[i], model) << i;
    return ports;
}

static bool is_default(const ucp_config_t *config, const char *name, const char *value)
{
    char variable[64], *now = kn_ucx_setting(config, name);
    snprintf(variable, sizeof variable, "UCX_%s", name);
    bool is_untouched = !kn_env(variable) && (!*now || strcmp(now, value) == 0);
    free(now);
    return is_untouched;
}

/* UCX picks the port for short messages by distance, not by rate, and connects over all. So one
 * that is slower, or Ethernet that was never meant for RDMA, must not be among them. */
static void set_devices(ucp_config_t *config, const struct kn_hardware *hardware,
                        struct attempt *attempt)
{
    attempt->obeys_devices =
        !(attempt->ignored & NET_DEVICES) && !is_default(config, "NET_DEVICES", "all");
    if (attempt->obeys_devices)
        return;
    char ports[KN_UCX_LIST_BYTES] = "";
    for (int i = 0; i < hardware->count && attempt->model; i++)
        if (kn_ports_are_alike(&hardware->ports[i], attempt->model))
            kn_text_append(ports, sizeof ports, "%s", name_of(&hardware->ports[i]).text);
    kn_ucx.ucp_config_modify(config, "NET_DEVICES", *ports ? ports : "all");
}

static void set_rails(ucp_config_t *config, const struct kn_hardware *hardware)
{
    char *devices = kn_ucx_setting(config, "NET_DEVICES");
    uint64_t ports = ports_allowed(hardware, devices);
    free(devices);
    if (ports)
        ports &= ports_like(hardware, &hardware->ports[__builtin_ctzll(ports)]);
    unsigned major, minor, release;
    kn_ucx.ucp_get_version(&major, &minor, &release);
    /* An older UCX spreads one operation over four devices at most. */
    int rails = KN_MIN(__builtin_popcountll(ports), minor >= 16 ? 8 : 4);
    if (rails <= DEFAULT_RAILS || kn_env("UCX_MAX_RNDV_LANES") ||
        !is_default(config, "MAX_RNDV_RAILS", "2"))
        return;
    char number[16];
    snprintf(number, sizeof number, "%d", rails);
    kn_ucx.ucp_config_modify(config, "MAX_RNDV_RAILS", number);
}

/* An older UCX pins for CUDA whatever host memory is registered: see memory.c. */
static bool may_use_cuda(void)
{
    const enum kn_auto_switch setting = kn_setting_auto_switch(KOINE_GPU_RDMA);
    return kn_setting_switch(KOINE_GPU_BUFFERS) && setting != KN_SWITCH_OFF &&
           (setting == KN_SWITCH_ON || kn_ucx.minor >= KN_UCX_CONTEXT_CHECK_MINOR);
}

/* An older UCX knows these only without their prefix, and a newer one only with it. */
static void set_for_tcp(ucp_config_t *config, const char *name, const char *value)
{
    kn_ucx.ucp_config_modify(config, name, value);
    kn_ucx.ucp_config_modify(config, name + strlen("TCP_"), value);
}

static void prepare_for_failures(ucp_config_t *config)
{
    /* These would take a rank that is stopped for a dead one, and the detector finds those. */
    if (!kn_env("UCX_KEEPALIVE_INTERVAL"))
        kn_ucx.ucp_config_modify(config, "KEEPALIVE_INTERVAL", "inf");
    if (!kn_env("UCX_UD_TIMEOUT"))
        kn_ucx.ucp_config_modify(config, "UD_TIMEOUT", "10000000s");
    /* Its TCP fails an assertion if one socket's event has it close another of the same batch. */
    set_for_tcp(config, "TCP_MAX_POLL", "1");
    /* It goes on reading a closed endpoint's socket, and would write a put into a buffer that the
     * program has got back. */
    set_for_tcp(config, "TCP_PUT_ENABLE", "n");
}

static void configure(ucp_config_t *config, const struct kn_fabric_hints *hints,
                      struct attempt *attempt)
{
    set_devices(config, &hints->hardware, attempt);
    set_rails(config, &hints->hardware);
    char *transports = kn_ucx_setting(config, "TLS");
    attempt->allows_tcp =
        !attempt->obeys_devices && strcmp(transports, "all") != 0 && allows(transports, "tcp");
    free(transports);
    if (attempt->ignored & TLS || is_default(config, "TLS", "all"))
        kn_ucx.ucp_config_modify(config, "TLS", may_use_cuda() ? "all" : "^cuda");
    /* Else its TCP would block in connect() for minutes, on a path that is dead. */
    set_for_tcp(config, "TCP_CONN_NB", "y");
    if (kn_job.tolerates_failures)
        prepare_for_failures(config);
    /* Its shared memory would take 8 MiB in each worker, and room in each address. */
    if (!hints->serves_own_node && hints->spans_nodes && is_default(config, "SHM_DEVICES", "all"))
        kn_ucx.ucp_config_modify(config, "SHM_DEVICES", "");
}

static void make_context(const struct kn_fabric_hints *hints, struct attempt *attempt)
{
    kn_ucx_close();
    kn_ucx_forget_error();
    attempt->found.reach = KN_UCX_NOTHING;
    ucp_config_t *config;
    attempt->status = kn_ucx.ucp_config_read(NULL, NULL, &config);
    if (attempt->status != UCS_OK)
        return;
    configure(config, hints, attempt);
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
                    UCP_FEATURE_WAKEUP,
        .mt_workers_shared = true,
        .estimated_num_eps = hints->ranks,
        .estimated_num_ppn = hints->local_ranks};
    ucp_context_h context;
    /* UCX installs its hooks for whoever first wants these events. */
    if (kn_ucx.asks_for_no_hooks)
        kn_ucx.ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    attempt->status =
        kn_ucx.ucp_init_version(1, KN_UCX_OLDEST_MINOR, &parameters, config, &context);
    if (kn_ucx.asks_for_no_hooks)
        kn_ucx.ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
    kn_ucx.ucp_config_release(config);
    if (attempt->status != UCS_OK)
        return;
    kn_ucx.context = context;
    kn_ucx_find_resources(context, &attempt->found);
}

/* Tries each class of alike ports, the fastest first. A demanded UCX gets all that it finds. */
static bool try_ports(const struct kn_fabric_hints *hints, struct attempt *attempt)
{
    if (hints->is_demanded) {
        make_context(hints, attempt);
        return attempt->found.reach >=
               (hints->spans_nodes ? KN_UCX_SOFTWARE_NETWORK : KN_UCX_THIS_NODE);
    }
    uint64_t tried = 0;
    for (int i = 0; i < hints->hardware.count && !attempt->obeys_devices; i++) {
        if (tried >> i & 1)
            continue;
        attempt->model = &hints->hardware.ports[i];
        tried |= ports_like(&hints->hardware, attempt->model);
        make_context(hints, attempt);
        if (attempt->found.reach == KN_UCX_HARDWARE)
            return true;
    }
    return false;
}

/* A worker takes the NIC's atomics on one port only. An origin with no path to that port would have
 * the target's processor do them, which is not atomic against the NIC. Ethernet does not tell
 * whether one port reaches another's network. */
static bool all_origins_reach_all_ports(const struct kn_hardware *hardware, const char *devices)
{
    int count = 1;
    for (const char *comma = devices; (comma = strchr(comma, ',')); comma++)
        count++;
    const uint64_t used = ports_allowed(hardware, devices);
    if (count == 1 || count != __builtin_popcountll(used))
        return count == 1;
    const struct kn_port *first = &hardware->ports[__builtin_ctzll(used)];
    for (int i = 0; i < hardware->count; i++)
        if (used >> i & 1 && (hardware->ports[i].network != KN_NETWORK_INFINIBAND ||
                              hardware->ports[i].subnet != first->subnet))
            return false;
    return true;
}

/* Without a NIC that reaches the GPU, UCX would stage the data itself. */
static const char *device_memory_problem(const struct kn_ucx_resources *found)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    const bool is_forced = kn_setting_auto_switch(KOINE_GPU_RDMA) == KN_SWITCH_ON;
    kn_ucx.device_domains = is_forced ? 0 : found->nic_domains;
    if (!may_use_cuda())
        return "by default that needs UCX 1.16; KOINE_GPU_RDMA=on tries it from 1.14";
    if (kn_ucx.ucp_context_query(kn_ucx.context, &attributes) != UCS_OK ||
        !(attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)))
        return "UCX has no CUDA module, or UCX_TLS leaves it out";
    if (kn_ucx.minor < KN_UCX_HANDLES_MINOR || !KN_UCX_PASSES_HANDLES)
        return "that needs UCX 1.14, and a Koine built with the headers of 1.13 or later";
    return is_forced || found->nic_domains ? NULL : "UCX has no RDMA NIC";
}

static void adopt(const struct kn_fabric_hints *hints, const struct kn_ucx_resources *found,
                  struct kn_probe_result *result)
{
    snprintf(result->device, sizeof result->device, "%.*s", (int)sizeof result->device - 1,
             found->devices);
    const bool is_hardware = found->reach == KN_UCX_HARDWARE;
    /* A user who names a device that is none of these ports is taken to know what it reaches. */
    const uint64_t used = ports_allowed(&hints->hardware, found->devices);
    kn_fabric_ucx.unused_ports = used ? ~used : 0;
    kn_fabric_ucx.subtransports = found->subtransports;
    kn_fabric_ucx.has_atomics =
        !is_hardware || all_origins_reach_all_ports(&hints->hardware, found->devices);
    /* Over its TCP, UCX aborts a target whose answer to a put or get finds the origin dead. */
    kn_fabric_ucx.has_windows = is_hardware || !kn_job.tolerates_failures;
    kn_fabric_ucx.has_descriptors = kn_fabric_ucx.gives_more_workers = true;
    kn_fabric_ucx.device_memory_problem = device_memory_problem(found);
    kn_ucx.has_long_segments = found->has_long_segments;
    kn_ucx.address_flags =
        is_hardware && !hints->serves_own_node ? UCP_WORKER_ADDRESS_FLAG_NET_ONLY : 0;
}

/* The settings may come from UCX's own files too, and then have no value to show. */
static void name_settings(unsigned settings, struct kn_reason *text)
{
    static const char *const names[] = {"UCX_TLS", "UCX_NET_DEVICES"};
    for (int i = 0; i < 2; i++)
        if (settings & 1U << i)
            kn_text_append(text->text, sizeof text->text, "%s%s%s", names[i],
                           kn_env(names[i]) ? "=" : " in ucx.conf", kn_env(names[i]) ?: "");
}

static bool fail_to_find(const struct kn_fabric_hints *hints, ucs_status_t status,
                         struct kn_probe_result *result)
{
    if (hints->is_demanded)
        return KN_PROBE_DECLINE(result, KN_OUTCOME_FAILED, "see what ucx_info -d finds",
                                "UCX finds no network: %s", kn_ucx_problem(status));
    const struct kn_port *port = hints->hardware.ports;
    return KN_PROBE_DECLINE(
        result, KN_OUTCOME_FAILED,
        "install rdma-core and UCX's InfiniBand module, and give the job /dev/infiniband",
        "UCX cannot open %s (%s)", name_of(port).text, kn_network_name(port->network));
}

/* Settings that leave a working network are obeyed. Those that leave none are stale. */
bool kn_ucx_open(const struct kn_fabric_hints *hints, struct kn_probe_result *result)
{
    /* UCX chooses among its transports itself, so there is no second choice. */
    if (hints->failed_attempts)
        return false;
    struct attempt attempt;
    bool is_deliberate = false;
    for (unsigned ignored = 0; ignored <= (TLS | NET_DEVICES); ignored++) {
        attempt = (struct attempt){.ignored = ignored};
        bool works = try_ports(hints, &attempt);
        if (!ignored)
            is_deliberate = attempt.found.reach == KN_UCX_SOFTWARE_NETWORK || attempt.allows_tcp;
        if (!works)
            continue;
        adopt(hints, &attempt.found, result);
        struct kn_reason settings = {""};
        name_settings(ignored, &settings);
        if (ignored && is_deliberate && !hints->is_demanded)
            return KN_PROBE_DECLINE(result, KN_OUTCOME_RULED_OUT, "unset that",
                                    "%s keeps UCX from %s", settings.text, result->device);
        result->ignored = settings;
        return true;
    }
    return fail_to_find(hints, attempt.status, result);
}

void kn_ucx_inspect_worker(const struct kn_fabric_worker *worker)
{
    kn_fabric_ucx.offloads_atomics =
        kn_fabric_ucx.has_atomics && kn_ucx_has_device_atomics(kn_ucx_handle_of(worker));
}

void kn_ucx_close(void)
{
    if (kn_ucx.context)
        kn_ucx.ucp_cleanup(kn_ucx.context);
    kn_ucx.context = NULL;
}
