/* libfabric as it is loaded, and the choice among its providers. */
#pragma once

#include <rdma/fabric.h>

#include "transport/fabric/connection.h"

/* Its other functions are inline, and call through the objects. */
#define KN_OFI_FUNCTIONS(X)                                                                        \
    X(fi_version) X(fi_getinfo) X(fi_freeinfo) X(fi_dupinfo) X(fi_fabric) X(fi_strerror)

extern struct kn_ofi {
#define KN_OFI_POINTER(name) __typeof__(name) *(name);
    KN_OFI_FUNCTIONS(KN_OFI_POINTER)
#undef KN_OFI_POINTER
} kn_ofi;

bool kn_ofi_bind(void *library, struct kn_probe_result *probe);

/* For fi_freeinfo(); or NULL, and the probe result says why. Sets what the fabric can do for
 * windows. */
struct fi_info *kn_ofi_choose_provider(const struct kn_fabric_hints *hints,
                                       struct kn_probe_result *probe);
