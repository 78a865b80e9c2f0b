/* This process's reliable endpoint, and what belongs to it. */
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

extern struct kn_ofi_resources {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *ep;
    /* -1 if the provider has none. */
    int wait_fd;
    int mr_mode;

    struct kn_ofi_receive receives[KN_OFI_RECEIVES];
    struct kn_list unposted;
    char *receive_buffers;
    /* NULL unless the provider needs local memory registered. */
    struct fid_mr *receive_region, *send_region;
} kn_ofi_resources;

bool kn_ofi_open(const struct kn_fabric_hints *hints, struct kn_probe_result *probe);
void kn_ofi_close(void);

/* Posts what there is room for. Returns 0 or a negative error. */
int kn_ofi_post_receives(void);

/* In whichever way the provider requires. Returns 0 or a negative error. */
int kn_ofi_register(void *base, size_t bytes, uint64_t access, struct fid_mr **region);

KN_INLINE void *kn_ofi_descriptor(struct fid_mr *region)
{
    return region ? fi_mr_desc(region) : NULL;
}
