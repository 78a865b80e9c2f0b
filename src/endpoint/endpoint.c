#include "endpoint/endpoint.h"

#include "base/memory.h"

struct kn_endpoint kn_endpoints[KN_MOST_ENDPOINTS];
_Atomic uint64_t kn_open_endpoints;

struct kn_lock *const kn_library_lock = &kn_endpoints[0].lock;

void *kn_endpoint_create_state(struct kn_endpoint *endpoint, enum kn_state_owner owner,
                               size_t bytes)
{
    return endpoint->states[owner] = kn_allocate_aligned(bytes);
}
