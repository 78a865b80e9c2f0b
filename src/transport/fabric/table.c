/* The fabrics, and the networks that each is for. */
#include "base/settings.h"
#include "transport/choice.h"
#include "transport/fabric/connection.h"

#define TRANSPORT(title)                                                                           \
    {                                                                                              \
        .name = (title), .eager_limit = KN_FABRIC_EAGER_LIMIT, .connect = kn_fabric_connect,       \
        .rget = &kn_fabric_rget, .try_send = kn_fabric_try_send, .push = kn_fabric_push,           \
        .is_flushed = kn_fabrics_are_flushed, .close = kn_fabrics_close                            \
    }

struct kn_fabric kn_fabric_ucx = {
    .transport = TRANSPORT("ucx"),
    .title = "UCX",
    .file = "libucp.so.0",
    .setting = KOINE_UCX_LIBRARY,
    .networks = 1U << KN_NETWORK_INFINIBAND | 1U << KN_NETWORK_ROCE,
#ifdef KOINE_HAS_UCX
    .driver = &kn_driver_ucx,
#endif
};

struct kn_fabric kn_fabric_ofi = {
    .transport = TRANSPORT("ofi"),
    .title = "libfabric",
    .file = "libfabric.so.1",
    .setting = KOINE_OFI_LIBRARY,
    .networks = 1U << KN_NETWORK_OMNI_PATH | 1U << KN_NETWORK_EFA | 1U << KN_NETWORK_SLINGSHOT |
                1U << KN_NETWORK_IWARP,
#ifdef KOINE_HAS_OFI
    .driver = &kn_driver_ofi,
#endif
};

struct kn_fabric *const kn_fabrics[KN_FABRICS] = {&kn_fabric_ucx, &kn_fabric_ofi};

const struct kn_candidate kn_candidate_ucx = {&kn_fabric_ucx.transport, kn_fabric_probe,
                                              .start_heartbeat = kn_fabric_heartbeat_start};
const struct kn_candidate kn_candidate_ofi = {&kn_fabric_ofi.transport, kn_fabric_probe,
                                              .start_heartbeat = kn_fabric_heartbeat_start};
