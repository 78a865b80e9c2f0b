/* Partitioned sends and receives match once, in the order in which they are made. Parts of their
 * buffers are the program's while they are active, so those are checked only at the start. */
#include "base/memory.h"
#include "check/buffers.h"
#include "check/messages.h"
#include "check/requests.h"
#include "checked_api.h"

struct receive {
    struct kn_checked_operation operation;
    struct kn_incoming incoming;
};

static void check_buffer_once(struct kn_checked_call *call, const void *buf, MPI_Count count,
                              struct kn_type *type, enum kn_buffer_access access)
{
    kn_buffers_add(call, "buf", buf, count, type, access);
    kn_buffers_free(&call->buffers);
}

int kn_checked_psend_init(struct kn_checked_call *call, __typeof__(kn_psend_init) *core,
                          const void *buf, int partitions, MPI_Count count,
                          struct kn_type *datatype, int dest, int tag, struct kn_comm_base *comm,
                          struct kn_info *info, struct kn_request **request)
{
    KN_TRY(core(buf, partitions, count, datatype, dest, tag, comm, info, request));
    if (dest != MPI_PROC_NULL)
        check_buffer_once(call, buf, partitions * count, datatype, KN_BUFFER_READ);
    kn_outgoing_announce(
        &(struct kn_outgoing){call->side,
                              {comm, KN_SUBCONTEXT_PARTITIONED, dest, tag},
                              KN_OUTGOING_OTHER,
                              .signature = kn_signature_of(datatype, partitions * count)});
    return MPI_SUCCESS;
}

static void compare(struct kn_checked_operation *operation, bool may_hold)
{
    struct kn_incoming *incoming = &((struct receive *)operation)->incoming;
    kn_incoming_end(incoming,
                    &(struct kn_status){.source = incoming->from.rank, .tag = incoming->from.tag});
}

/* One that never started has its place in the order all the same. */
static void destroy(struct kn_checked_operation *operation)
{
    struct receive *receive = (struct receive *)operation;
    compare(operation, false);
    kn_release(receive->incoming.type);
    kn_release(receive->incoming.from.comm);
    free(receive);
}

int kn_checked_precv_init(struct kn_checked_call *call, __typeof__(kn_precv_init) *core, void *buf,
                          int partitions, MPI_Count count, struct kn_type *datatype, int source,
                          int tag, struct kn_comm_base *comm, struct kn_info *info,
                          struct kn_request **request)
{
    static const struct kn_checked_operation_class class = {.completed = compare,
                                                            .destroy = destroy};
    KN_TRY(core(buf, partitions, count, datatype, source, tag, comm, info, request));
    if (source != MPI_PROC_NULL)
        check_buffer_once(call, buf, partitions * count, datatype, KN_BUFFER_WRITTEN);
    struct receive *receive = KN_NEW(struct receive);
    receive->operation.class = &class;
    receive->incoming =
        (struct kn_incoming){call->side,
                             {kn_retain(comm), KN_SUBCONTEXT_PARTITIONED, source, tag},
                             kn_retain(datatype),
                             .count = partitions * count};
    kn_incoming_post(&receive->incoming);
    call->operation = &receive->operation;
    return MPI_SUCCESS;
}
