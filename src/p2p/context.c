#include "p2p/context.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "p2p/buffer.h"
#include "p2p/endpoints.h"
#include "wireup/wireup.h"

/* The top bit sets created ids apart from the others. */
#define IS_CREATED (UINT64_C(1) << 63)

/* No packet names it, and nothing changes it. */
static struct kn_context nobody;

static struct kn_map *contexts_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_CONTEXTS, sizeof(struct kn_map));
}

void kn_contexts_open(struct kn_endpoint *endpoint)
{
    endpoint->recent_context = &nobody;
}

/* The ranks take turns in a space of 2^55, from a random start so that jobs that meet do not clash
 * either. */
static uint64_t create_id(int endpoint)
{
    static _Atomic uint64_t made;
    uint64_t serial = kn_job.id + made++ * (uint64_t)kn_job.size + (uint64_t)kn_job.rank;
    return (serial * KN_MOST_ENDPOINTS + (uint64_t)endpoint) * KN_SUBCONTEXTS | IS_CREATED;
}

uint64_t kn_context_id_create(void)
{
    return create_id(kn_endpoint_choose());
}

uint64_t kn_context_id_create_on_first_endpoint(void)
{
    return create_id(0);
}

int kn_context_id_endpoint(uint64_t context_id)
{
    return context_id & IS_CREATED ? (int)(context_id / KN_SUBCONTEXTS % KN_MOST_ENDPOINTS) : 0;
}

uint64_t kn_context_id_of_hash(uint64_t hash)
{
    return (hash >> 2 | UINT64_C(1) << 62) / KN_SUBCONTEXTS * KN_SUBCONTEXTS;
}

struct kn_context *kn_context_find(struct kn_endpoint *endpoint, uint64_t id)
{
    struct kn_context *context = kn_map_get(contexts_of(endpoint), id);
    if (!context) {
        context = KN_NEW_APART(struct kn_context);
        context->id = id;
        kn_map_put(contexts_of(endpoint), id, context);
    }
    return endpoint->recent_context = context;
}

void kn_comm_base_open(struct kn_comm_base *comm, uint64_t context_id, int index)
{
    struct kn_endpoint *endpoint = kn_endpoint_retain(index);
    KN_HOLD(endpoint);
    comm->object.lock = &endpoint->lock;
    comm->context_id = context_id;
    comm->context = kn_context_find(endpoint, context_id);
}

void kn_comm_base_close(struct kn_comm_base *comm)
{
    struct kn_endpoint *endpoint = kn_endpoint_of(comm);
    kn_send_buffer_abandon(&comm->send_buffer);
    struct kn_context *context = comm->context;
    if (!context)
        return;
    comm->context = NULL;
    if (!comm->extended)
        kn_endpoint_release(endpoint);
    /* A message that nobody received may yet be cancelled, or be arriving still. */
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++)
        if (context->subcontexts[subcontext].unexpected.entries.first)
            return;
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++) {
        kn_queue_destroy(&context->subcontexts[subcontext].posted);
        kn_queue_destroy(&context->subcontexts[subcontext].unexpected);
    }
    kn_map_remove(contexts_of(endpoint), context->id);
    endpoint->recent_context = &nobody;
    free(context);
}

static void destroy_extension(struct kn_object *object)
{
    struct kn_comm_base *extension = (struct kn_comm_base *)object;
    extension->context->extension = NULL;
    kn_comm_base_close(extension);
    free(extension);
}

struct kn_comm_base *kn_comm_base_extend(struct kn_comm_base *comm, uint64_t serial)
{
    const uint64_t generation = serial >> KN_SERIAL_TAG_BITS;
    if (!generation)
        return kn_retain(comm);
    const uint64_t hash = kn_hash_number(kn_hash_number(0, comm->context_id), generation);
    struct kn_context *context = kn_context_find(kn_endpoint_of(comm), kn_context_id_of_hash(hash));
    if (context->extension)
        return kn_retain(context->extension);
    context->extension = KN_NEW_APART(struct kn_comm_base);
    *context->extension = (struct kn_comm_base){KN_OBJECT(KN_NO_KIND, destroy_extension),
                                                comm->rank,
                                                comm->peers,
                                                context->id,
                                                context,
                                                .extended = comm};
    context->extension->object.lock = comm->object.lock;
    return context->extension;
}

void kn_queues_visit(struct kn_endpoint *endpoint,
                     void (*visit)(struct kn_queues *queues, void *state), void *state)
{
    const struct kn_map *contexts = contexts_of(endpoint);
    for (size_t i = 0; i < contexts->capacity; i++) {
        struct kn_context *context = contexts->entries[i].value;
        for (int subcontext = 0; context && subcontext < KN_SUBCONTEXTS; subcontext++)
            visit(&context->subcontexts[subcontext], state);
    }
}
