/* The fabrics, and the networks that each is for. */
#include "base/settings.h"
#include "transport/choice.h"
#include "transport/fabric/connection.h"

#define DEFINE_CALLS(name)                                                                         \
    static bool poll_##name(struct kn_endpoint *endpoint)                                          \
    {                                                                                              \
        return kn_fabric_poll(kn_fabric_state(&kn_fabric_##name, kn_endpoint_index(endpoint)));    \
    }                                                                                              \
    static bool is_flushed_##name(struct kn_endpoint *endpoint)                                    \
    {                                                                                              \
        return kn_fabric_is_flushed(                                                               \
            kn_fabric_state(&kn_fabric_##name, kn_endpoint_index(endpoint)));                      \
    }                                                                                              \
    static int prepare_sleep_##name(struct kn_endpoint *endpoint, int64_t *timeout)                \
    {                                                                                              \
        return kn_fabric_prepare_sleep(                                                            \
            kn_fabric_state(&kn_fabric_##name, kn_endpoint_index(endpoint)), timeout);             \
    }                                                                                              \
    const struct kn_candidate kn_candidate_##name = {&kn_fabric_##name.transport,                  \
                                                     kn_fabric_probe,                              \
                                                     .start_heartbeat = kn_fabric_heartbeat_start, \
                                                     .lose = kn_fabric_lose,                       \
                                                     .fence = kn_fabric_fence,                     \
                                                     .greeter = &kn_fabric_greeter}

#define TRANSPORT(title, rendezvous)                                                               \
    {                                                                                              \
        .name = #title, .eager_limit = KN_FABRIC_EAGER_LIMIT, .rget = &(rendezvous),               \
        .has_costly_endpoints = true, .connect = kn_fabric_connect,                                \
        .try_send = kn_fabric_try_send, .push = kn_fabric_push, .poll = poll_##title,              \
        .is_flushed = is_flushed_##title, .prepare_sleep = prepare_sleep_##title,                  \
        .fail = kn_fabric_fail, .close = kn_fabrics_close                                          \
    }

DEFINE_CALLS(ucx);
DEFINE_CALLS(ofi);

struct kn_fabric kn_fabric_ucx = {
    .transport = TRANSPORT(ucx, kn_fabric_answering_rget),
    .title = "UCX",
    .file = "libucp.so.0",
    .setting = KOINE_UCX_LIBRARY,
    .networks = 1U << KN_NETWORK_INFINIBAND | 1U << KN_NETWORK_ROCE,
#ifdef KOINE_HAS_UCX
    .driver = &kn_driver_ucx,
#endif
};

struct kn_fabric kn_fabric_ofi = {
    .transport = TRANSPORT(ofi, kn_fabric_rget),
    .title = "libfabric",
    .file = "libfabric.so.1",
    .setting = KOINE_OFI_LIBRARY,
    .networks = 1U << KN_NETWORK_OMNI_PATH | 1U << KN_NETWORK_EFA | 1U << KN_NETWORK_SLINGSHOT |
                1U << KN_NETWORK_IWARP,
    .backs_up = &kn_fabric_ucx,
#ifdef KOINE_HAS_OFI
    .driver = &kn_driver_ofi,
#endif
};

struct kn_fabric *const kn_fabrics[KN_FABRICS] = {&kn_fabric_ucx, &kn_fabric_ofi};
