/* What the files of UCX's driver share. */
#pragma once

#include "transport/ucx/library.h"

enum { KN_UCX_MESSAGE_ID = 0 };

struct kn_ucx_worker {
    ucp_worker_h handle;
    /* See messages.c. */
    ucp_datatype_t frames;
};

KN_INLINE ucp_worker_h kn_ucx_handle_of(const struct kn_fabric_worker *worker)
{
    return ((const struct kn_ucx_worker *)worker->objects)->handle;
}

/* operations.c. The parameters of an operation that completes the work request, and
 * has the registration, if any. Without one it is on host memory. */
ucp_request_param_t kn_ucx_parameters(struct kn_work_request *wr,
                                      const struct kn_registration *registration);
void kn_ucx_received(void *request, ucs_status_t status, size_t length, void *wr);
/* Takes what starting the operation returned. UCX queues what it has no room for. */
enum kn_post_status kn_ucx_follow(struct kn_work_request *wr, ucs_status_ptr_t request);
void kn_ucx_disconnect(struct kn_work_request *wr);
/* Lets go of the disconnections that are unfinished, or UCX would abort as the worker closes. */
void kn_ucx_release_requests(struct kn_fabric_worker *worker);

/* These are as in struct kn_driver. messages.c: */
ucs_status_t kn_ucx_start_messages(struct kn_fabric_worker *worker);
bool kn_ucx_inject(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                   const void *from, size_t bytes);
enum kn_post_status kn_ucx_send(struct kn_work_request *wr, const struct kn_data *data,
                                size_t offset, size_t bytes);
enum kn_post_status kn_ucx_send_in_place(struct kn_work_request *wr, const void *from, size_t bytes,
                                         const struct kn_registration *registration);
enum kn_post_status kn_ucx_expose(struct kn_work_request *wr, const void *from, size_t bytes);
enum kn_post_status kn_ucx_read(struct kn_work_request *wr, const struct kn_remote_buffer *source,
                                size_t offset, void *to, size_t bytes);
bool kn_ucx_refuse(struct kn_fabric_worker *worker, const struct kn_remote_buffer *source);

/* memory.c: */
bool kn_ucx_register(void *worker, struct kn_registration *registration);
void kn_ucx_deregister(void *worker, struct kn_registration *registration);
void kn_ucx_forget(void *base, size_t bytes);
bool kn_ucx_register_region(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes);
void kn_ucx_deregister_region(void *registration);
bool kn_ucx_unpack_key(struct kn_remote *remote, const void *key);
void kn_ucx_forget_key(struct kn_remote *remote);
enum kn_post_status kn_ucx_transfer(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes);
enum kn_post_status kn_ucx_confirm(struct kn_work_request *wr, const struct kn_remote *remote);
enum kn_post_status kn_ucx_atomic(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes);
