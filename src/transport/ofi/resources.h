/* libfabric's objects for one worker, and what the files of its driver share. With
 * FI_THREAD_DOMAIN, only different domains may be used at the same time, so each worker has its
 * own. */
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

enum {
    KN_OFI_RECEIVES = 64,
    KN_OFI_RECEIVE_BYTES = KN_OFI_RECEIVES * KN_FRAME_BYTES,
    /* These follow the receive buffers, for data that is not wanted. */
    KN_OFI_SCRAP_BYTES = 8,
};

/* One NIC's. */
struct kn_ofi_rail {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *ep;
};

struct kn_ofi_resources {
    struct kn_ofi_rail rails[KN_OFI_MOST_RAILS];
    int mr_mode;
    /* How frames arrive; by default, as plain messages into one buffer each. */
    bool tags_frames, uses_multi_receive, uses_buffered_receive;
    /* Whether the provider copies every frame that it sends, from wherever it lies. */
    bool copies_frames;
    unsigned polls;

    struct kn_ofi_receive receives[KN_OFI_RECEIVES];
    size_t bytes_per_receive;
    struct kn_list unposted;
    char *receive_buffers;
    void *receive_descriptor;

    /* The registrations of Koine's own buffers. */
    struct fid_mr **buffer_regions;
    size_t buffer_region_count;
    uint64_t last_key;
    /* See kn_ofi_new_context(). */
    struct kn_list contexts;
};

/* A worker's address is this, and then one address for each rail. */
struct kn_ofi_address {
    uint32_t rails, stride;
};

/* resources.c */
bool kn_ofi_open_worker(struct kn_fabric_worker *worker, struct kn_probe_result *probe);
bool kn_ofi_close_worker(struct kn_fabric_worker *worker);
bool kn_ofi_add_buffers(struct kn_fabric_worker *worker, void *base, size_t bytes,
                        void **descriptor);
/* In whichever way the provider requires. `gpu` is NULL for host memory. Returns 0 or a negative
 * error. The cache of verbs misses raw system calls and cannot be told of them, so it serves only
 * where Koine's does not run.
 */
int kn_ofi_register(struct kn_ofi_resources *own, int rail, void *base, size_t bytes,
                    const struct kn_gpu *gpu, uint64_t access, bool may_be_cached,
                    struct fid_mr **region);
/* Whether the provider has that name, or a layer with it. */
bool kn_ofi_provider_has(const char *name);

/* completions.c */
/* Takes what the call that posts a work request returned. */
enum kn_post_status kn_ofi_follow(struct kn_work_request *wr, ssize_t result);
/* The context of an operation whose failure is no failure of a peer: a work request of no
 * connection. Its on_complete(), if any, runs even then, and it is freed afterwards. */
struct kn_work_request *kn_ofi_new_context(struct kn_fabric_worker *worker);
/* Says whether the operation was posted, and frees the context if not. */
bool kn_ofi_context_posted(struct kn_work_request *context, ssize_t result);
bool kn_ofi_poll(struct kn_fabric_worker *worker);
int kn_ofi_arm(struct kn_fabric_worker *worker, int64_t *timeout);

/* Those below with no comment are as in struct kn_driver. */

/* messages.c */
/* Posts what there is room for. Returns 0 or a negative error. */
int kn_ofi_post_receives(struct kn_ofi_resources *own);
bool kn_ofi_inject(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                   const void *from, size_t bytes);
enum kn_post_status kn_ofi_send(struct kn_work_request *wr, const struct kn_data *data,
                                size_t offset, size_t bytes);
enum kn_post_status kn_ofi_send_in_place(struct kn_work_request *wr, const void *from, size_t bytes,
                                         const struct kn_registration *registration);

/* paths.c */
/* The next of the rails whose path is proved, and the peer's address there. */
int kn_ofi_next_rail(struct kn_fabric_connection *conn, fi_addr_t *address);
/* Starts proving the paths of the other rails, and taking such proofs. */
void kn_ofi_prove_rails(struct kn_fabric_connection *conn);
void kn_ofi_accept_proofs(struct kn_fabric_worker *worker);
bool kn_ofi_connect(struct kn_fabric_connection *conn, const void *address,
                    struct kn_reason *problem);
void kn_ofi_sever(struct kn_fabric_connection *conn);
/* Whether operations may be given the program's own memory, and not only Koine's buffers. */
bool kn_ofi_may_lend_memory(void);

/* memory.c */
/* The descriptor of a registration on that rail, or NULL if it is NULL. */
void *kn_ofi_descriptor(const struct kn_registration *registration, int rail);
bool kn_ofi_register_cached(void *worker, struct kn_registration *registration);
void kn_ofi_deregister_cached(void *worker, struct kn_registration *registration);
enum kn_post_status kn_ofi_expose(struct kn_work_request *wr, const void *from, size_t bytes);
enum kn_post_status kn_ofi_read(struct kn_work_request *wr, const struct kn_remote_buffer *source,
                                size_t offset, void *to, size_t bytes);
bool kn_ofi_refuse(struct kn_fabric_worker *worker, const struct kn_remote_buffer *source);
bool kn_ofi_register_region(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes);
void kn_ofi_deregister_region(void *registration);
bool kn_ofi_unpack_key(struct kn_remote *remote, const void *key);
enum kn_post_status kn_ofi_transfer(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes);
enum kn_post_status kn_ofi_confirm(struct kn_work_request *wr, const struct kn_remote *remote);
enum kn_post_status kn_ofi_atomic(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes);

KN_INLINE struct fid_ep *kn_ofi_ep(const struct kn_fabric_worker *worker)
{
    return ((const struct kn_ofi_resources *)worker->objects)->rails[0].ep;
}
