/* libfabric as it is loaded and opened. provider.c chooses the provider, query.c what to ask of it,
 * and rails.c its NICs. */
#pragma once

#include <rdma/fabric.h>

#include "transport/fabric/connection.h"

/* Its other functions are inline, and call through the objects. */
#define KN_OFI_FUNCTIONS(X)                                                                        \
    X(fi_version) X(fi_getinfo) X(fi_freeinfo) X(fi_dupinfo) X(fi_fabric) X(fi_strerror)

enum { KN_OFI_MOST_RAILS = 8 };

/* The mode FI_BUFFERED_RECV, which libfabric 2 no longer has. */
#define KN_OFI_BUFFERED_RECV (UINT64_C(1) << 51)

/* What Koine knows of a provider. */
struct kn_ofi_provider {
    /* As libfabric is asked for it. */
    const char *name;
    /* Bits, by enum kn_network: those whose NICs it drives. */
    unsigned networks;
    /* Whether it also drives devices that are none of these, such as emulated ones. */
    bool drives_any_device;
    /* Whether a rank gains by opening several of its domains. */
    bool has_rails;
    /* Whether it matches tags in hardware, or has a rendezvous engine for tagged messages. */
    bool prefers_tags;
    bool offloads_atomics;
    /* Whether it may read the job's key from the environment whenever it opens a context. */
    bool reads_job_key;
    /* Whether its NICs can reach device memory. */
    bool has_gpu_rdma;
    /* Whether its NICs give up, with an error, on a peer that does not answer. */
    bool times_out;
};

extern struct kn_ofi {
#define KN_OFI_POINTER(name) __typeof__(name) *(name);
    KN_OFI_FUNCTIONS(KN_OFI_POINTER)
#undef KN_OFI_POINTER
    /* The domains that each worker opens, one for each NIC. Messages use the first, and only the
     * reads of long ones use the others. */
    struct fi_info *rails[KN_OFI_MOST_RAILS];
    int rail_count, ranks;
    /* Whether they were asked for FI_HMEM, and have it. */
    bool has_hmem;
    /* The provider's. The second says that fi_av_remove() ends the operations with that peer. */
    bool times_out, closes_connections;
} kn_ofi;

void kn_ofi_environment(const struct kn_fabric_hints *hints, struct kn_process_state *process,
                        bool is_bound);
bool kn_ofi_bind(void *library, struct kn_probe_result *probe);
bool kn_ofi_open(const struct kn_fabric_hints *hints, struct kn_probe_result *probe);
void kn_ofi_close(void);

/* Fills in the rails, and gives their provider without its name; or false, and the probe result
 * says why. */
bool kn_ofi_choose_provider(const struct kn_fabric_hints *hints, struct kn_ofi_provider *chosen,
                            struct kn_probe_result *probe);

/* The provider's domains, for fi_freeinfo(), or NULL. Sets what the fabric can do for windows, and
 * `has_hmem`. */
struct fi_info *kn_ofi_query(const struct kn_fabric_hints *hints,
                             const struct kn_ofi_provider *provider, bool wants_hmem);
/* Whether both are of one provider with the same layers on top, and of one fabric. */
bool kn_ofi_are_alike(const struct fi_info *one, const struct fi_info *other);

/* Copies this rank's rails from those domains; false if none is of a NIC that will do. */
bool kn_ofi_choose_rails(const struct kn_fabric_hints *hints,
                         const struct kn_ofi_provider *provider, struct fi_info *domains);
