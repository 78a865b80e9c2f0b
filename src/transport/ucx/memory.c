/* Registering memory, and reaching that of other processes.
 *
 * UCX has a registration cache of its own, without which newer versions avoid their zero-copy
 * protocols. Where Koine's cache runs, UCX's has no hooks, and would serve freed pages even for its
 * own later buffers. So each registration of the program's memory is taken out of it at once, and
 * operations are given the handle. An older UCX ignores handles, and gets hooks (library.c). */
#include "base/memory.h"
#include "gpu/loaded.h"
#include "transport/ucx/operations.h"

struct region {
    ucp_mem_h handle;
    void *base;
    size_t bytes;
};

/* UCX registers for writing too, whatever is asked. It cannot go on if that fails within an
 * operation, so the program's memory is always registered here first. */
static ucp_mem_h map_as(ucs_memory_type_t type, void *base, size_t bytes)
{
    ucp_mem_map_params_t parameters = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                     UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                     UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                       .address = base,
                                       .length = bytes,
                                       .memory_type = type};
    ucp_mem_h memory;
    ucs_status_t status = kn_ucx.ucp_mem_map(kn_ucx.context, &parameters, &memory);
    if (kn_ucx.is_monitored && kn_ucx.minor >= KN_UCX_HANDLES_MINOR)
        kn_ucx_forget(base, bytes);
    return status == UCS_OK ? memory : NULL;
}

struct host_mapping {
    void *base;
    size_t bytes;
    ucp_mem_h memory;
};

static void map_host_memory(void *argument)
{
    struct host_mapping *mapping = argument;
    mapping->memory = map_as(UCS_MEMORY_TYPE_HOST, mapping->base, mapping->bytes);
}

/* Under a current CUDA context, UCX would pin the pages for the GPU too. A copy of the program's
 * that crosses their edge would then fail, and one after they are unmapped would use the old pages.
 * An older UCX pins them in any case, and without a context would create one. */
static ucp_mem_h map(void *base, size_t bytes)
{
    struct host_mapping mapping = {base, bytes, NULL};
    if (kn_gpu_found_drivers() & 1U << KN_CUDA && kn_ucx.minor >= KN_UCX_CONTEXT_CHECK_MINOR)
        kn_driver_cuda.hide_contexts(map_host_memory, &mapping);
    else
        map_host_memory(&mapping);
    return mapping.memory;
}

/* UCX maps device memory even if no NIC takes it, and tells that only in a packed key, which begins
 * with a bit for each memory domain that it is for. */
static bool is_on_a_nic(ucp_mem_h memory)
{
    void *key;
    size_t key_bytes;
    uint64_t domains = 0;
    if (kn_ucx.ucp_rkey_pack(kn_ucx.context, memory, &key, &key_bytes) != UCS_OK)
        return false;
    memcpy(&domains, key, KN_MIN(key_bytes, sizeof domains));
    kn_ucx.ucp_rkey_buffer_release(key);
    return domains & kn_ucx.device_domains;
}

/* UCX's cache lets go of what it is to forget only when it is next used. */
static void deregister_device_memory(const struct kn_registration *registration)
{
    static char any;
    kn_ucx.ucp_mem_unmap(kn_ucx.context, registration->handle);
    kn_ucx_forget(registration->base, registration->bytes);
    ucp_mem_h memory = map(&any, sizeof any);
    if (memory)
        kn_ucx.ucp_mem_unmap(kn_ucx.context, memory);
}

/* UCX's cache may have missed the free of an earlier allocation at that address. */
static bool register_device_memory(struct kn_registration *registration)
{
    kn_ucx_forget(registration->base, registration->bytes);
    registration->handle = map_as(UCS_MEMORY_TYPE_CUDA, registration->base, registration->bytes);
    if (!registration->handle || !kn_ucx.device_domains || is_on_a_nic(registration->handle))
        return registration->handle;
    deregister_device_memory(registration);
    return false;
}

bool kn_ucx_register(void *worker, struct kn_registration *registration)
{
    if (registration->gpu)
        return register_device_memory(registration);
    registration->handle = map(registration->base, registration->bytes);
    return registration->handle;
}

void kn_ucx_deregister(void *worker, struct kn_registration *registration)
{
    if (registration->gpu) {
        deregister_device_memory(registration);
        return;
    }
    if (kn_ucx.is_monitored)
        kn_ucx_forget(registration->base, registration->bytes);
    kn_ucx.ucp_mem_unmap(kn_ucx.context, registration->handle);
}

void kn_ucx_forget(void *base, size_t bytes)
{
    kn_ucx.ucm_vm_munmap(base, bytes);
}

/* Nothing watches a window's memory, so it neither comes from UCX's cache nor stays there. */
bool kn_ucx_register_region(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes)
{
    kn_ucx_forget(region->base, bytes);
    ucp_mem_h memory = map(region->base, bytes);
    if (!memory && kn_registration_cache_flush(worker->registrations))
        memory = map(region->base, bytes);
    if (!memory)
        return false;
    kn_ucx_forget(region->base, bytes);
    struct region *own = KN_NEW(struct region);
    *own = (struct region){memory, region->base, bytes};
    void *key;
    size_t key_bytes;
    if (kn_ucx.ucp_rkey_pack(kn_ucx.context, memory, &key, &key_bytes) != UCS_OK) {
        kn_ucx_deregister_region(own);
        return false;
    }
    region->registration = own;
    kn_memory_region_set_key(region, (uintptr_t)region->base, key, key_bytes);
    kn_ucx.ucp_rkey_buffer_release(key);
    return true;
}

void kn_ucx_deregister_region(void *registration)
{
    struct region *region = registration;
    kn_ucx_forget(region->base, region->bytes);
    kn_ucx.ucp_mem_unmap(kn_ucx.context, region->handle);
    free(region);
}

bool kn_ucx_unpack_key(struct kn_remote *remote, const void *key)
{
    ucp_rkey_h handle;
    ucs_status_t status = kn_ucx.ucp_ep_rkey_unpack(remote->conn->ep, key, &handle);
    if (status != UCS_OK) {
        struct kn_reason problem;
        kn_decline(&problem, "UCX cannot use the key to its window: %s", kn_ucx_problem(status));
        kn_fabric_connection_fail(remote->conn, KN_FAILURE_CONFIRMED, problem.text);
        return false;
    }
    remote->handle = handle;
    return true;
}

void kn_ucx_forget_key(struct kn_remote *remote)
{
    kn_ucx.ucp_rkey_destroy(remote->handle);
}

enum kn_post_status kn_ucx_transfer(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes)
{
    if (local != wr->buffer &&
        !kn_work_request_register(wr, local, bytes, is_put ? KN_ACCESS_READ : KN_ACCESS_WRITE))
        return KN_UNREGISTERED;
    ucp_request_param_t parameters = kn_ucx_parameters(wr, wr->registration);
    ucp_ep_h ep = wr->conn->ep;
    uint64_t address = remote->address + offset;
    return kn_ucx_follow(
        wr, is_put ? kn_ucx.ucp_put_nbx(ep, local, bytes, address, remote->handle, &parameters)
                   : kn_ucx.ucp_get_nbx(ep, local, bytes, address, remote->handle, &parameters));
}

enum kn_post_status kn_ucx_confirm(struct kn_work_request *wr, const struct kn_remote *remote)
{
    ucp_request_param_t parameters = kn_ucx_parameters(wr, NULL);
    return kn_ucx_follow(wr, kn_ucx.ucp_ep_flush_nbx(wr->conn->ep, &parameters));
}

enum kn_post_status kn_ucx_atomic(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes)
{
    static const ucp_atomic_op_t operations[] = {[KN_ATOMIC_ADD] = UCP_ATOMIC_OP_ADD,
                                                 [KN_ATOMIC_SWAP] = UCP_ATOMIC_OP_SWAP,
                                                 [KN_ATOMIC_COMPARE_SWAP] = UCP_ATOMIC_OP_CSWAP};
    struct kn_atomic_words *words = (struct kn_atomic_words *)wr->buffer;
    ucp_request_param_t parameters = kn_ucx_parameters(wr, NULL);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    parameters.datatype = ucp_dt_make_contig(bytes);
    parameters.reply_buffer = &words->result;
    /* To compare and swap, UCX takes the new value from where it will leave the old. */
    words->result = words->operand;
    const void *given = atomic == KN_ATOMIC_COMPARE_SWAP ? &words->expected : &words->operand;
    return kn_ucx_follow(wr, kn_ucx.ucp_atomic_op_nbx(wr->conn->ep, operations[atomic], given, 1,
                                                      remote->address + offset, remote->handle,
                                                      &parameters));
}
