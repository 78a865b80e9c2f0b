#include "p2p/context.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "p2p/buffer.h"
#include "p2p/endpoints.h"
#include "p2p/failure.h"
#include "p2p/unexpected.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

/* The top bit sets created ids apart from the others. */
#define IS_CREATED (UINT64_C(1) << 63)

/* No packet names it, and nothing changes it. */
static struct kn_context nobody;

struct contexts {
    struct kn_map by_id;
    /* For the ids that have no struct kn_context: their `discarded`, in place of a pointer. */
    struct kn_map discarded;
    /* The contexts that may hold messages to drop, or be unused. */
    struct kn_list to_purge;
    struct kn_task purge;
};

static struct contexts *contexts_of(struct kn_endpoint *endpoint)
{
    return kn_endpoint_state(endpoint, KN_STATE_CONTEXTS, sizeof(struct contexts));
}

void kn_contexts_open(struct kn_endpoint *endpoint)
{
    endpoint->recent_context = &nobody;
}

/* The ranks take turns in a space of 2^55, from a random start so that jobs that meet do not clash
 * either. */
uint64_t kn_context_id_create_on(int endpoint)
{
    static _Atomic uint64_t made;
    uint64_t serial = kn_job.id + made++ * (uint64_t)kn_job.size + (uint64_t)kn_job.rank;
    return (serial * KN_MOST_ENDPOINTS + (uint64_t)endpoint) * KN_SUBCONTEXTS | IS_CREATED;
}

uint64_t kn_context_id_create(void)
{
    return kn_context_id_create_on(kn_endpoint_choose());
}

int kn_context_id_endpoint(uint64_t context_id)
{
    return context_id & IS_CREATED ? (int)(context_id / KN_SUBCONTEXTS % KN_MOST_ENDPOINTS) : 0;
}

uint64_t kn_context_id_of_hash(uint64_t hash)
{
    return (hash >> 2 | UINT64_C(1) << 62) / KN_SUBCONTEXTS * KN_SUBCONTEXTS;
}

/* A message that nobody received may yet be cancelled, or be arriving still. */
static void free_if_unused(struct kn_endpoint *endpoint, struct kn_context *context)
{
    struct contexts *contexts = contexts_of(endpoint);
    if (context->comm || context->is_to_purge)
        return;
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++)
        if (context->subcontexts[subcontext].unexpected.entries.first)
            return;
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++) {
        kn_queue_destroy(&context->subcontexts[subcontext].posted);
        kn_queue_destroy(&context->subcontexts[subcontext].unexpected);
    }
    if (context->discarded)
        kn_map_put(&contexts->discarded, context->id, (void *)(uintptr_t)context->discarded);
    kn_map_remove(&contexts->by_id, context->id);
    endpoint->recent_context = &nobody;
    free(context);
}

/* Says whether the messages are all gone. */
static bool drop_messages(struct kn_context *context)
{
    bool is_empty = true;
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++) {
        struct kn_queue *queue = &context->subcontexts[subcontext].unexpected;
        if (context->discarded >> subcontext & 1) {
            kn_unexpected_discard(queue);
            is_empty &= !kn_queue_first(queue);
        }
    }
    return is_empty;
}

static bool purge(struct kn_task *task)
{
    struct kn_endpoint *endpoint = kn_held_endpoint();
    struct kn_list *to_purge = &contexts_of(endpoint)->to_purge;
    KN_LIST_FOR_EACH (link, to_purge) {
        struct kn_context *context = KN_CONTAINER(link, struct kn_context, among_to_purge);
        if (drop_messages(context)) {
            kn_list_remove(to_purge, link);
            context->is_to_purge = false;
            free_if_unused(endpoint, context);
        }
    }
    return true;
}

static KN_COLD void purge_soon(struct kn_endpoint *endpoint, struct kn_context *context)
{
    struct contexts *contexts = contexts_of(endpoint);
    if (!context->is_to_purge)
        kn_list_append(&contexts->to_purge, &context->among_to_purge);
    context->is_to_purge = true;
    contexts->purge.run = purge;
    kn_task_add(endpoint, &contexts->purge);
}

static KN_NOINLINE struct kn_context *find_slowly(struct kn_endpoint *endpoint, uint64_t id,
                                                  struct kn_context *context)
{
    struct contexts *contexts = contexts_of(endpoint);
    if (!context) {
        context = KN_NEW_APART(struct kn_context);
        context->id = id;
        context->discarded = (uint8_t)(uintptr_t)kn_map_get(&contexts->discarded, id);
        kn_map_put(&contexts->by_id, id, context);
    }
    /* While the user's messages go on, the few others can wait until it closes. */
    if (!context->discarded || (context->comm && !kn_comm_base_is_revoked(context->comm)))
        return endpoint->recent_context = context;
    /* It never becomes the recent one, so each of its packets passes here. */
    purge_soon(endpoint, context);
    return context;
}

struct kn_context *kn_context_find(struct kn_endpoint *endpoint, uint64_t id)
{
    struct kn_context *context = kn_map_get(&contexts_of(endpoint)->by_id, id);
    if (kn_unlikely(!context || context->discarded))
        return find_slowly(endpoint, id, context);
    return endpoint->recent_context = context;
}

void kn_context_discard(struct kn_endpoint *endpoint, uint64_t id, unsigned subcontexts)
{
    if (!(id & IS_CREATED) && id != KN_CONTEXT_WORLD)
        return;
    struct kn_context *context = kn_context_find(endpoint, id);
    context->discarded |= subcontexts;
    endpoint->recent_context = &nobody;
    purge_soon(endpoint, context);
}

struct kn_comm_base *kn_comm_base_named(struct kn_endpoint *endpoint, uint64_t id)
{
    const struct kn_context *context = kn_map_get(&contexts_of(endpoint)->by_id, id);
    return context ? context->comm : NULL;
}

/* Ids stay valid whatever becomes of the contexts. */
void kn_comm_bases_visit(struct kn_endpoint *endpoint, void (*visit)(struct kn_comm_base *comm))
{
    const struct kn_map *map = &contexts_of(endpoint)->by_id;
    uint64_t *ids = kn_allocate(map->count + 1, sizeof *ids);
    size_t count = 0;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].value)
            ids[count++] = map->entries[i].key;
    for (size_t i = 0; i < count; i++) {
        struct kn_comm_base *comm = kn_comm_base_named(endpoint, ids[i]);
        if (comm)
            visit(comm);
    }
    free(ids);
}

void kn_comm_base_open(struct kn_comm_base *comm, uint64_t context_id, int index)
{
    struct kn_endpoint *endpoint = kn_endpoint_retain(index);
    KN_HOLD(endpoint);
    comm->object.lock = &endpoint->lock;
    comm->quick_first = comm->peers.first;
    comm->context_id = context_id;
    comm->context = kn_context_find(endpoint, context_id);
    comm->context->comm = comm;
    if (kn_unlikely(kn_failed_count() || comm->context->discarded))
        kn_comm_note_earlier_faults(comm);
}

static void link_extensions(struct kn_comm_base *first, struct kn_comm_base *second)
{
    if (first)
        first->next_extension = second;
    if (second)
        second->previous_extension = first;
}

void kn_comm_base_close(struct kn_comm_base *comm)
{
    struct kn_endpoint *endpoint = kn_endpoint_of(comm);
    kn_send_buffer_abandon(&comm->send_buffer);
    struct kn_context *context = comm->context;
    if (!context)
        return;
    comm->context = NULL;
    context->comm = NULL;
    link_extensions(comm->previous_extension, comm->next_extension);
    if (!comm->extended)
        kn_endpoint_release(endpoint);
    if (kn_unlikely(comm->has_failed_member))
        kn_context_discard(endpoint, context->id, KN_ALL_SUBCONTEXTS);
    free_if_unused(endpoint, context);
}

static void destroy_extension(struct kn_object *object)
{
    kn_comm_base_close((struct kn_comm_base *)object);
    free(object);
}

struct kn_comm_base *kn_comm_base_extend(struct kn_comm_base *comm, uint64_t serial)
{
    const uint64_t generation = serial >> KN_SERIAL_TAG_BITS;
    if (!generation)
        return kn_retain(comm);
    const uint64_t hash = kn_hash_number(kn_hash_number(0, comm->context_id), generation);
    struct kn_context *context = kn_context_find(kn_endpoint_of(comm), kn_context_id_of_hash(hash));
    if (context->comm)
        return kn_retain(context->comm);
    struct kn_comm_base *extension = context->comm = KN_NEW_APART(struct kn_comm_base);
    *extension = (struct kn_comm_base){KN_OBJECT(KN_NO_KIND, destroy_extension),
                                       comm->rank,
                                       comm->quick_first,
                                       comm->peers,
                                       context->id,
                                       context,
                                       .extended = comm};
    link_extensions(extension, comm->next_extension);
    link_extensions(comm, extension);
    extension->object.lock = comm->object.lock;
    memcpy(extension->faults, comm->faults, sizeof comm->faults);
    return extension;
}

void kn_queues_visit(struct kn_endpoint *endpoint,
                     void (*visit)(struct kn_queues *queues, void *state), void *state)
{
    const struct kn_map *contexts = &contexts_of(endpoint)->by_id;
    for (size_t i = 0; i < contexts->capacity; i++) {
        struct kn_context *context = contexts->entries[i].value;
        for (int subcontext = 0; context && subcontext < KN_SUBCONTEXTS; subcontext++)
            visit(&context->subcontexts[subcontext], state);
    }
}
