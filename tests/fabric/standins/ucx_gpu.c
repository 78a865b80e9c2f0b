/* Beside ucx.c, this makes UCX 1.16 with CUDA, on the NIC of gpu_rdma.h. Like the real one, it has
 * a cache that knows registrations by address, and drops those that it was told to forget only when
 * it next maps any memory. It is for a process with one thread in MPI. */
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#include "gpu_rdma.h"

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* Keys with a bit for the NIC's memory domain, and for another. */
static uint64_t keys[] = {1, 2};

/* Another thread may poll another worker meanwhile. */
static _Atomic ucp_worker_h needs_context;

void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    REAL(ucp_get_version)(major, minor, release);
    *minor = *minor < 16 ? 16 : *minor;
}

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attributes)
{
    ucs_status_t status = REAL(ucp_context_query)(context, attributes);
    if (attributes->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES)
        attributes->memory_types =
            UCS_BIT(UCS_MEMORY_TYPE_HOST) | (gpu_is("absent") ? 0 : UCS_BIT(UCS_MEMORY_TYPE_CUDA));
    return status;
}

void ucm_vm_munmap(void *address, size_t bytes)
{
    for (struct pin *at = pins; at < pins_end; at++)
        at->is_forgotten |= at->base && at->base < (char *)address + bytes &&
                            (char *)address < at->base + at->bytes;
    REAL(ucm_vm_munmap)(address, bytes);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *parameters,
                         ucp_mem_h *memory)
{
    struct pin *found = NULL;
    for (struct pin *at = pins; at < pins_end; at++)
        if (at->base && at->is_unmapped && at->is_forgotten)
            unpin(at);
        else if (at->base && at->base == parameters->address && !at->is_forgotten)
            found = at;
    if (!(parameters->field_mask & UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE) ||
        parameters->memory_type != UCS_MEMORY_TYPE_CUDA) {
        /* The real one would pin the program's pages in it. */
        REQUIRE(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) || !has_context());
        return REAL(ucp_mem_map)(context, parameters, memory);
    }
    found = found ?: pin(parameters->address, parameters->length);
    if (!found)
        return UCS_ERR_IO_ERROR;
    found->is_unmapped = false;
    found->handle = found;
    *memory = (ucp_mem_h)found;
    return UCS_OK;
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memory)
{
    struct pin *held = pin_with(memory);
    if (!held)
        return REAL(ucp_mem_unmap)(context, memory);
    held->is_unmapped = true;
    return UCS_OK;
}

ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h memory, void **key, size_t *bytes)
{
    if (!pin_with(memory))
        return REAL(ucp_rkey_pack)(context, memory, key, bytes);
    *key = &keys[gpu_is("distant")];
    *bytes = sizeof *keys;
    return UCS_OK;
}

void ucp_rkey_buffer_release(void *key)
{
    if (key != &keys[0] && key != &keys[1])
        REAL(ucp_rkey_buffer_release)(key);
}

/* Makes an operation on device memory one on its pages; or gives NULL. */
static void *translate(ucp_request_param_t *parameters, const void *address, size_t bytes)
{
    const struct pin *held =
        parameters->op_attr_mask & UCP_OP_ATTR_FIELD_MEMH ? pin_with(parameters->memh) : NULL;
    if (!held)
        return NULL;
    REQUIRE(parameters->memory_type == UCS_MEMORY_TYPE_CUDA && !held->is_unmapped);
    parameters->op_attr_mask &= ~UCP_OP_ATTR_FIELD_MEMH;
    parameters->memory_type = UCS_MEMORY_TYPE_HOST;
    return reach(held, address, bytes);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_bytes,
                                 const void *from, size_t count,
                                 const ucp_request_param_t *parameters)
{
    ucp_request_param_t changed = *parameters;
    from = translate(&changed, from, count) ?: from;
    return REAL(ucp_am_send_nbx)(ep, id, header, header_bytes, from, count, &changed);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *descriptor, void *to, size_t bytes,
                                      const ucp_request_param_t *parameters)
{
    ucp_request_param_t changed = *parameters;
    void *pages = translate(&changed, to, bytes);
    if (pages && gpu_is("silent"))
        return (void *)&needs_context;
    if (pages && gpu_is("error"))
        return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
    standin_gpu_counts.bytes_into_device += pages ? (long long)bytes : 0;
    ucs_status_ptr_t request =
        REAL(ucp_am_recv_data_nbx)(worker, descriptor, pages ?: to, bytes, &changed);
    if (pages && UCS_PTR_IS_PTR(request))
        needs_context = worker;
    return request;
}

/* ucx.c calls it as each poll begins. The real UCX may copy with the driver in any of them. */
void standin_will_poll(ucp_worker_h worker);

void standin_will_poll(ucp_worker_h worker)
{
    if (needs_context != worker)
        return;
    REQUIRE(has_context());
    needs_context = NULL;
}
