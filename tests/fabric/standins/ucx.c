/* Lies over the real UCX, to give it what only hardware has. Any device whose name is in
 * STANDIN_NICS is loopback in disguise. With STANDIN_SHUFFLE, messages arrive out of order, and
 * with STANDIN_DEAF not at all. The settings of each context are appended to the file
 * STANDIN_SETTINGS. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "contexts.h"

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum { MOST_WORKERS = 64, MOST_HELD = 1024, POLLS_PER_RELEASE = 4 };

static char devices[256], transports[256];
static bool is_disguised;

/* By worker. Each is used by one thread at a time. */
static struct shuffler {
    _Atomic(ucp_worker_h) worker;
    ucp_am_handler_param_t handler;
    unsigned polls;
    int held_count;
    struct {
        void *data;
        size_t bytes;
    } held[MOST_HELD];
} shufflers[MOST_WORKERS];

static void read_setting(const char *settings, const char *key, char value[256])
{
    const char *start = strstr(settings, key) + strlen(key);
    snprintf(value, 256, "%.*s", (int)strcspn(start, "\n"), start);
}

static void read_settings(const ucp_config_t *config)
{
    char *settings;
    FILE *stream = open_memstream(&settings, &(size_t){0});
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    fclose(stream);
    read_setting(settings, "UCX_NET_DEVICES=", devices);
    read_setting(settings, "UCX_TLS=", transports);
    FILE *log = fopen(getenv("STANDIN_SETTINGS") ?: "", "a");
    if (log) {
        fputs(settings, log);
        fclose(log);
    }
    free(settings);
}

static bool has_dc(const char *device)
{
    return strncmp(device, "mlx5", 4) == 0;
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *parameters,
                              const ucp_config_t *config, ucp_context_h *context)
{
    read_settings(config);
    char first[sizeof devices];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(devices, ","), devices);
    is_disguised = strstr(getenv("STANDIN_NICS") ?: "", first) &&
                   (strcmp(transports, "all") == 0 || strcmp(transports, "^cuda") == 0 ||
                    (strcmp(transports, "dc") == 0 && has_dc(first)));
    if (is_disguised) {
        REAL(ucp_config_modify)((ucp_config_t *)config, "NET_DEVICES", "lo");
        REAL(ucp_config_modify)((ucp_config_t *)config, "TLS", "all");
    }
    return REAL(ucp_init_version)(major, minor, parameters, config, context);
}

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    if (!is_disguised) {
        REAL(ucp_context_print_info)(context, stream);
        return;
    }
    char list[sizeof devices];
    for (char *rest = memcpy(list, devices, sizeof list); rest;) {
        const char *device = strsep(&rest, ",");
        if (strcmp(transports, "dc") != 0)
            fprintf(stream, "#      resource 0  :  md 0  dev 0  flags -- rc_verbs/%s\n", device);
        if (has_dc(device))
            fprintf(stream, "#      resource 0  :  md 0  dev 0  flags -- dc_mlx5/%s\n", device);
    }
}

/* Only the newer ConnectX have all the atomic operations that UCX wants. */
void ucp_worker_print_info(ucp_worker_h worker, FILE *stream)
{
    if (is_disguised && has_dc(devices))
        fprintf(stream, "#    atomics: 0:dc_mlx5/%.*s\n", (int)strcspn(devices, ","), devices);
    else
        REAL(ucp_worker_print_info)(worker, stream);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *parameters,
                               ucp_worker_h *worker)
{
    return take_context() ? REAL(ucp_worker_create)(context, parameters, worker)
                          : UCS_ERR_NO_RESOURCE;
}

static struct shuffler *shuffler_of(ucp_worker_h worker)
{
    for (int i = 0; i < MOST_WORKERS; i++)
        if (shufflers[i].worker == worker)
            return &shufflers[i];
    return NULL;
}

static ucs_status_t hold(void *argument, const void *header, size_t header_bytes, void *data,
                         size_t bytes, const ucp_am_recv_param_t *parameters)
{
    struct shuffler *own = argument;
    if (getenv("STANDIN_DEAF"))
        return UCS_OK;
    if (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV || own->held_count == MOST_HELD)
        return own->handler.cb(own->handler.arg, header, header_bytes, data, bytes, parameters);
    char *copy = own->held[own->held_count].data = malloc(header_bytes + bytes);
    memcpy(header_bytes ? mempcpy(copy, header, header_bytes) : copy, data, bytes);
    own->held[own->held_count++].bytes = header_bytes + bytes;
    return UCS_OK;
}

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *parameters)
{
    ucp_am_handler_param_t changed = *parameters;
    if (getenv("STANDIN_SHUFFLE") || getenv("STANDIN_DEAF")) {
        struct shuffler *own = shuffler_of(NULL);
        own->handler = *parameters;
        own->worker = worker;
        changed.cb = hold;
        changed.arg = own;
    }
    return REAL(ucp_worker_set_am_recv_handler)(worker, &changed);
}

__attribute__((weak)) void standin_will_poll(ucp_worker_h worker);

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    if (standin_will_poll)
        standin_will_poll(worker);
    unsigned events = REAL(ucp_worker_progress)(worker);
    struct shuffler *own = shuffler_of(worker);
    if (!own)
        return events;
    events += own->held_count;
    if (++own->polls % POLLS_PER_RELEASE)
        return events;
    while (own->held_count) {
        int last = --own->held_count;
        own->handler.cb(own->handler.arg, NULL, 0, own->held[last].data, own->held[last].bytes,
                        &(ucp_am_recv_param_t){0});
        free(own->held[last].data);
    }
    return events;
}
