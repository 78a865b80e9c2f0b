#include "transport/ucx/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <ucs/debug/log_def.h>

#include "base/memory.h"
#include "base/settings.h"

enum { OLDEST_MINOR = 12, PORT_LIST_BYTES = KN_MOST_PORTS * 48 };

/* The settings by which users narrow UCX's choice, without their prefix. */
enum { TLS = 1, NET_DEVICES = 2 };

/* What a context has found. */
enum reach { NOTHING, THIS_NODE, SOFTWARE_NETWORK, HARDWARE };

struct kn_ucx kn_ucx;

static _Thread_local char last_error[160];

/* UCX would print on standard output, from every rank, even what Koine goes on to work around. */
static ucs_log_func_rc_t keep_message(const char *file, unsigned line, const char *function,
                                      ucs_log_level_t level,
                                      const ucs_log_component_config_t *component,
                                      const char *format, va_list arguments)
{
    if (level == UCS_LOG_LEVEL_FATAL)
        return UCS_LOG_FUNC_RC_CONTINUE;
    if (level == UCS_LOG_LEVEL_ERROR) {
        vsnprintf(last_error, sizeof last_error, format, arguments);
        last_error[strcspn(last_error, "\n")] = '\0';
    }
    return UCS_LOG_FUNC_RC_STOP;
}

const char *kn_ucx_problem(ucs_status_t status)
{
    static _Thread_local struct kn_reason problem;
    kn_decline(&problem, *last_error ? "%s (%s)" : "%s", kn_ucx.ucs_status_string(status),
               last_error);
    return problem.text;
}

/* These hold for the whole process. All else is set for Koine's context alone. */
void kn_ucx_environment(const struct kn_fabric_hints *hints, struct kn_process_state *process)
{
    kn_set_defaults(process, "UCX_HANDLE_ERRORS=none UCX_ERROR_SIGNALS=");
    kn_set_defaults(process, "UCX_DEBUG_SIGNO=0");
    /* UCX does not open if it is told to keep a cache, and cannot. */
    if (!hints->allows_memory_hooks)
        kn_set_defaults(process, "UCX_MEM_EVENTS=n UCX_MEM_MALLOC_HOOKS=n UCX_MEM_MALLOC_RELOC=n "
                                 "UCX_MEM_MMAP_HOOK_MODE=none UCX_MEM_CUDA_HOOK_MODE=none "
                                 "UCX_MEMTYPE_CACHE=n UCX_RCACHE_ENABLE UCX_IB_REG_METHODS");
}

bool kn_ucx_bind(void *library, struct kn_probe_result *result)
{
    bool has_all = true;
#define BIND(name) has_all &= (*(void **)&kn_ucx.name = dlsym(library, #name)) != NULL;
    KN_UCX_FUNCTIONS(BIND)
    if (!has_all)
        return false;
    unsigned major, minor, release;
    kn_ucx.ucp_get_version(&major, &minor, &release);
    if (major != 1 || minor < OLDEST_MINOR)
        return false;
    snprintf(result->library, sizeof result->library, "UCX %u.%u.%u", major, minor, release);
    __typeof__(ucs_log_push_handler) *push_handler;
    *(void **)&push_handler = dlsym(library, "ucs_log_push_handler");
    if (push_handler && !kn_env("UCX_LOG_LEVEL"))
        push_handler(keep_message);
    return true;
}

static bool lists(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

/* Two ends connect only by transports of the same name. All that are not listed count as one. */
static unsigned subtransport_of(const char *resource)
{
    static const char *const names[] = {"tcp/",      "rc_verbs/", "rc_mlx5/",
                                        "ud_verbs/", "ud_mlx5/",  "dc_mlx5/"};
    size_t i = 0;
    while (i < KN_LENGTH(names) && strncmp(resource, names[i], strlen(names[i])) != 0)
        i++;
    return 1U << i;
}

/* The API lists resources only as text: "# resource 3 : md 2 dev 2 flags -- rc_mlx5/mlx5_0:1". One
 * that is flagged `a` merely helps others to connect. */
static enum reach find_reach(char *devices, size_t room)
{
    char *text = NULL, *rest;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return NOTHING;
    kn_ucx.ucp_context_print_info(kn_ucx.context, stream);
    fclose(stream);
    enum reach best = NOTHING;
    unsigned subtransports = 0;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *resource = strrchr(line, ' '), *slash = strchr(line, '/');
        if (!strstr(line, " resource ") || strstr(line, " flags a") || !slash || slash < resource)
            continue;
        resource++;
        enum reach reach = strchr(slash, ':')                  ? HARDWARE
                           : strncmp(resource, "tcp/", 4) == 0 ? SOFTWARE_NETWORK
                           : strstr(resource, "v/memory") || strstr(resource, "x/memory")
                               ? THIS_NODE
                               : NOTHING;
        const char *name = reach == HARDWARE ? slash + 1 : resource;
        if (reach >= SOFTWARE_NETWORK)
            subtransports |= subtransport_of(resource);
        if (reach > best)
            devices[0] = '\0';
        best = KN_MAX(best, reach);
        if (reach == best && !lists(devices, name))
            kn_text_append(devices, room, "%s", name);
    }
    free(text);
    kn_fabric_ucx.subtransports = subtransports ?: UINT8_MAX;
    return best;
}

/* A user who names a device that is none of these is taken to know what it reaches. */
static uint64_t find_unused_ports(const struct kn_hardware *hardware, const char *devices)
{
    uint64_t used = 0;
    for (int i = 0; i < hardware->count; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s:%d", hardware->ports[i].device, hardware->ports[i].number);
        used |= (uint64_t)lists(devices, name) << i;
    }
    return used ? ~used : 0;
}

static void name_ports(const struct kn_hardware *hardware, char *list, size_t room)
{
    for (int i = 0; i < hardware->count; i++)
        kn_text_append(list, room, "%s:%d", hardware->ports[i].device, hardware->ports[i].number);
}

static void configure(ucp_config_t *config, const struct kn_fabric_hints *hints, unsigned ignored)
{
    const struct kn_hardware *hardware = &hints->hardware;
    char ports[PORT_LIST_BYTES] = "";
    /* Left with Ethernet too, UCX would turn to its TCP in silence. */
    if (!hints->is_demanded)
        name_ports(hardware, ports, sizeof ports);
    if (ignored & NET_DEVICES || (*ports && !kn_env("UCX_NET_DEVICES")))
        kn_ucx.ucp_config_modify(config, "NET_DEVICES", *ports ? ports : "all");
    if (ignored & TLS)
        kn_ucx.ucp_config_modify(config, "TLS", "all");
    /* A long message is spread only over ports that are alike. */
    for (int i = 1; i < hardware->count && !kn_env("UCX_MAX_RNDV_RAILS"); i++)
        if (hardware->ports[i].network != hardware->ports[0].network ||
            hardware->ports[i].gigabits != hardware->ports[0].gigabits)
            kn_ucx.ucp_config_modify(config, "MAX_RNDV_RAILS", "1");
}

static enum reach make_context(const struct kn_fabric_hints *hints, unsigned ignored,
                               struct kn_probe_result *result, ucs_status_t *status)
{
    kn_ucx_close();
    last_error[0] = '\0';
    ucp_config_t *config;
    *status = kn_ucx.ucp_config_read(NULL, NULL, &config);
    if (*status != UCS_OK)
        return NOTHING;
    configure(config, hints, ignored);
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
                    UCP_FEATURE_WAKEUP,
        .mt_workers_shared = true,
        .estimated_num_eps = hints->ranks,
        .estimated_num_ppn = hints->local_ranks};
    ucp_context_h context;
    *status = kn_ucx.ucp_init_version(1, OLDEST_MINOR, &parameters, config, &context);
    kn_ucx.ucp_config_release(config);
    if (*status != UCS_OK)
        return NOTHING;
    kn_ucx.context = context;
    char devices[PORT_LIST_BYTES] = "";
    enum reach reach = find_reach(devices, sizeof devices);
    snprintf(result->device, sizeof result->device, "%.*s", (int)sizeof result->device - 1,
             devices);
    kn_fabric_ucx.unused_ports = find_unused_ports(&hints->hardware, devices);
    /* A process takes the NIC's atomics on one port only. An origin with no path to that port
     * would have the target's processor do them, which is not atomic against the NIC. */
    kn_fabric_ucx.has_atomics = reach != HARDWARE || !strchr(devices, ',');
    return reach;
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

static bool names_tcp_as_allowed(const char *transports)
{
    bool excludes = *transports == '^';
    return lists(transports + excludes, "tcp") != excludes;
}

/* Settings that leave a working network are obeyed. Those that leave none are stale. */
static bool find_context(const struct kn_fabric_hints *hints, struct kn_probe_result *result)
{
    enum reach needed = !hints->is_demanded  ? HARDWARE
                        : hints->spans_nodes ? SOFTWARE_NETWORK
                                             : THIS_NODE;
    ucs_status_t status;
    bool is_deliberate = false;
    for (unsigned ignored = 0; ignored <= (TLS | NET_DEVICES); ignored++) {
        enum reach reach = make_context(hints, ignored, result, &status);
        if (!ignored)
            is_deliberate = reach == SOFTWARE_NETWORK ||
                            (kn_env("UCX_TLS") && names_tcp_as_allowed(kn_env("UCX_TLS")) &&
                             !kn_env("UCX_NET_DEVICES"));
        if (reach < needed)
            continue;
        struct kn_reason settings = {""};
        name_settings(ignored, &settings);
        if (ignored && is_deliberate && !hints->is_demanded)
            return KN_PROBE_DECLINE(result, KN_OUTCOME_RULED_OUT, "unset that",
                                    "%s keeps UCX from %s", settings.text, result->device);
        result->ignored = settings;
        return true;
    }
    if (hints->is_demanded)
        return KN_PROBE_DECLINE(result, KN_OUTCOME_FAILED, "see what ucx_info -d finds",
                                "UCX finds no network: %s", kn_ucx_problem(status));
    const struct kn_port *port = hints->hardware.ports;
    return KN_PROBE_DECLINE(
        result, KN_OUTCOME_FAILED,
        "install rdma-core and UCX's InfiniBand module, and give the job /dev/infiniband",
        "UCX cannot open %s:%d (%s)", port->device, port->number, kn_network_name(port->network));
}

bool kn_ucx_open(const struct kn_fabric_hints *hints, struct kn_probe_result *result)
{
    kn_fabric_ucx.has_windows = kn_fabric_ucx.has_descriptors = kn_fabric_ucx.gives_more_workers =
        true;
    return find_context(hints, result);
}

void kn_ucx_close(void)
{
    if (kn_ucx.context)
        kn_ucx.ucp_cleanup(kn_ucx.context);
    kn_ucx.context = NULL;
}
