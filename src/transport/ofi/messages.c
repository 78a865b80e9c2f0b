/* A frame is one of libfabric's messages. */
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "transport/ofi/resources.h"

/* No long message has it; see memory.c. */
enum { FRAME_TAG = 0 };

static ssize_t post_receive(const struct kn_ofi_resources *own, struct kn_ofi_receive *receive)
{
    struct fid_ep *ep = own->rails[0].ep;
    void *descriptor = own->receive_descriptor;
    if (own->tags_frames)
        return fi_trecv(ep, receive->buffer, KN_FRAME_BYTES, descriptor, FI_ADDR_UNSPEC, FRAME_TAG,
                        0, receive);
    if (!own->uses_multi_receive)
        return fi_recv(ep, receive->buffer, KN_FRAME_BYTES, descriptor, FI_ADDR_UNSPEC, receive);
    struct fi_msg message = {.msg_iov = &(struct iovec){receive->buffer, own->bytes_per_receive},
                             .desc = &descriptor,
                             .iov_count = 1,
                             .addr = FI_ADDR_UNSPEC,
                             .context = receive};
    return fi_recvmsg(ep, &message, FI_MULTI_RECV | FI_COMPLETION);
}

int kn_ofi_post_receives(struct kn_ofi_resources *own)
{
    while (own->unposted.first) {
        struct kn_ofi_receive *receive =
            KN_CONTAINER(own->unposted.first, struct kn_ofi_receive, unposted);
        ssize_t result = post_receive(own, receive);
        if (result)
            return result == -FI_EAGAIN ? 0 : (int)result;
        kn_list_remove(&own->unposted, &receive->unposted);
    }
    return 0;
}

/* After an error the frame goes by send(), which reports it. */
bool kn_ofi_inject(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                   const void *from, size_t bytes)
{
    const struct kn_ofi_resources *own = conn->state->worker->objects;
    char whole[KN_SHORT_FRAME_BYTES];
    memcpy(whole, frame, sizeof *frame);
    if (bytes)
        memcpy(whole + sizeof *frame, from, bytes);
    bytes += sizeof *frame;
    struct fid_ep *ep = own->rails[0].ep;
    return !(own->tags_frames ? fi_tinject(ep, whole, bytes, conn->address, FRAME_TAG)
                              : fi_inject(ep, whole, bytes, conn->address));
}

static enum kn_post_status send_for_copying(struct kn_work_request *wr, void *from, size_t bytes)
{
    struct iovec parts[] = {{wr->buffer, sizeof(struct kn_frame)}, {from, bytes}};
    struct fi_msg message = {
        .msg_iov = parts, .iov_count = 2, .addr = wr->conn->address, .context = wr};
    return kn_ofi_follow(wr,
                         fi_sendmsg(kn_ofi_ep(wr->worker), &message, FI_INJECT | FI_COMPLETION));
}

enum kn_post_status kn_ofi_send(struct kn_work_request *wr, const struct kn_data *data,
                                size_t offset, size_t bytes)
{
    const struct kn_ofi_resources *own = wr->worker->objects;
    if (own->copies_frames && !data->type && bytes)
        return send_for_copying(wr, data->base + offset, bytes);
    kn_data_read(data, offset, wr->buffer + sizeof(struct kn_frame), bytes);
    bytes += sizeof(struct kn_frame);
    struct fid_ep *ep = own->rails[0].ep;
    fi_addr_t peer = wr->conn->address;
    return kn_ofi_follow(
        wr, own->tags_frames ? fi_tsend(ep, wr->buffer, bytes, wr->descriptor, peer, FRAME_TAG, wr)
                             : fi_send(ep, wr->buffer, bytes, wr->descriptor, peer, wr));
}

enum kn_post_status kn_ofi_send_in_place(struct kn_work_request *wr, const void *from, size_t bytes,
                                         const struct kn_registration *registration)
{
    struct iovec parts[] = {{wr->buffer, sizeof(struct kn_frame)}, {(void *)from, bytes}};
    void *descriptors[] = {wr->descriptor, kn_ofi_descriptor(registration, 0)};
    return kn_ofi_follow(
        wr, fi_sendv(kn_ofi_ep(wr->worker), parts, descriptors, 2, wr->conn->address, wr));
}
