/* UCX as it is loaded and opened. */
#pragma once

#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#include "transport/fabric/connection.h"

/* clang-format off */
#define KN_UCX_FUNCTIONS(X) \
    X(ucp_get_version) X(ucp_config_read) X(ucp_config_modify) X(ucp_config_release) \
    X(ucp_config_print) X(ucp_worker_print_info) \
    X(ucp_init_version) X(ucp_cleanup) X(ucp_context_print_info) X(ucp_worker_create) \
    X(ucp_worker_destroy) X(ucp_worker_query) X(ucp_worker_release_address) \
    X(ucp_worker_set_am_recv_handler) X(ucp_worker_progress) X(ucp_worker_get_efd) \
    X(ucp_worker_arm) X(ucp_ep_create) X(ucp_ep_close_nbx) X(ucp_ep_flush_nbx) \
    X(ucp_am_send_nbx) X(ucp_am_recv_data_nbx) X(ucp_request_free) X(ucp_mem_map) \
    X(ucp_mem_unmap) X(ucp_rkey_pack) X(ucp_rkey_buffer_release) X(ucp_ep_rkey_unpack) \
    X(ucp_rkey_destroy) X(ucp_put_nbx) X(ucp_get_nbx) X(ucp_atomic_op_nbx) \
    X(ucp_am_data_release) X(ucs_status_string) X(ucp_dt_create_generic) X(ucp_dt_destroy) \
    X(ucm_vm_munmap) X(ucm_set_external_event) X(ucm_unset_external_event) \
    X(ucm_set_event_handler) X(ucm_global_opts) X(ucp_context_query)
/* clang-format on */

extern struct kn_ucx {
#define KN_UCX_POINTER(name) __typeof__(name) *(name);
    KN_UCX_FUNCTIONS(KN_UCX_POINTER)
#undef KN_UCX_POINTER
    /* Of its version. */
    unsigned minor;
    ucp_context_h context;
    /* For ucp_worker_query(): what peers need of a worker's address. */
    uint32_t address_flags;
    /* Whether Koine's cache runs, and tells the context's of unmapping. See memory.c. */
    bool is_monitored;
    /* Whether the context is kept from installing hooks for its cache. */
    bool asks_for_no_hooks;
    /* Whether it has RC or DC. */
    bool has_long_segments;
    /* Bits: memory domains, of which one must take device memory; or 0 if none need. */
    uint64_t device_domains;
} kn_ucx;

enum {
    KN_UCX_OLDEST_MINOR = 12,
    /* From this version an operation uses the memory handle that it is given. */
    KN_UCX_HANDLES_MINOR = 14,
    /* From this one, its CUDA module leaves host memory alone where there is no context. */
    KN_UCX_CONTEXT_CHECK_MINOR = 16,
    /* From this one, a short message needs no wire-up. */
    KN_UCX_LAZY_WIREUP_MINOR = 16,
};

/* Its bit among the fabric's subtransports. */
enum { KN_UCX_TCP = 1 };

/* Older headers give an operation no place for a memory handle. */
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
#define KN_UCX_PASSES_HANDLES 1
#else
#define KN_UCX_PASSES_HANDLES 0
#endif

void kn_ucx_environment(const struct kn_fabric_hints *hints, struct kn_process_state *process,
                        bool is_bound);
bool kn_ucx_bind(void *library, struct kn_probe_result *result);
/* Makes the context, which all workers share. */
bool kn_ucx_open(const struct kn_fabric_hints *hints, struct kn_probe_result *result);
/* Learns from the first worker whether the NIC does atomics. */
void kn_ucx_inspect_worker(const struct kn_fabric_worker *worker);
void kn_ucx_close(void);

/* The status in words, with the last error that UCX logged in this thread. */
const char *kn_ucx_problem(ucs_status_t status);
void kn_ucx_forget_error(void);
