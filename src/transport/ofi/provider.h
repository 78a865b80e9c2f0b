/* libfabric as it is loaded, and the choice among its providers. */
#pragma once

#include <rdma/fabric.h>

#include "transport/fabric/connection.h"

/* Its other functions are inline, and call through the objects. */
#define KN_OFI_FUNCTIONS(X)                                                                        \
    X(fi_version) X(fi_getinfo) X(fi_freeinfo) X(fi_dupinfo) X(fi_fabric) X(fi_strerror)

enum { KN_OFI_MOST_RAILS = 8 };

extern struct kn_ofi {
#define KN_OFI_POINTER(name) __typeof__(name) *(name);
    KN_OFI_FUNCTIONS(KN_OFI_POINTER)
#undef KN_OFI_POINTER
    /* The domains that each worker opens, one for each NIC. Messages use the first, and only the
     * reads of long ones use the others. */
    struct fi_info *rails[KN_OFI_MOST_RAILS];
    int rail_count, ranks;
} kn_ofi;

void kn_ofi_environment(const struct kn_fabric_hints *hints, struct kn_process_state *process);
bool kn_ofi_bind(void *library, struct kn_probe_result *probe);
bool kn_ofi_open(const struct kn_fabric_hints *hints, struct kn_probe_result *probe);
void kn_ofi_close(void);

/* For fi_freeinfo(); or NULL, and the probe result says why. Sets what the fabric can do for
 * windows. */
struct fi_info *kn_ofi_choose_provider(const struct kn_fabric_hints *hints,
                                       struct kn_probe_result *probe);
