/* libfabric's objects for one worker. With FI_THREAD_DOMAIN, only different domains may be used at
 * the same time, so each worker has its own. */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "transport/ofi/provider.h"

/* A posted receive. */
struct kn_ofi_receive {
    struct fi_context2 context;
    char *buffer;
    struct kn_link unposted;
};

enum { KN_OFI_RECEIVES = 64 };

struct kn_ofi_resources {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *ep;
    int mr_mode;

    struct kn_ofi_receive receives[KN_OFI_RECEIVES];
    struct kn_list unposted;
    char *receive_buffers;
    /* NULL unless the provider needs local memory registered. */
    struct fid_mr *receive_region, *send_region;
    uint64_t last_key;
};

bool kn_ofi_open_worker(struct kn_fabric_worker *worker, struct kn_probe_result *probe);
bool kn_ofi_close_worker(struct kn_fabric_worker *worker);

/* Posts what there is room for. Returns 0 or a negative error. */
int kn_ofi_post_receives(struct kn_ofi_resources *own);

/* In whichever way the provider requires. Returns 0 or a negative error. */
int kn_ofi_register(struct kn_ofi_resources *own, void *base, size_t bytes, uint64_t access,
                    struct fid_mr **region);

KN_INLINE void *kn_ofi_descriptor(struct fid_mr *region)
{
    return region ? fi_mr_desc(region) : NULL;
}
