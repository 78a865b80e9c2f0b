#include "p2p/context.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "p2p/buffer.h"
#include "p2p/counters.h"
#include "p2p/overflow.h"
#include "wireup/wireup.h"

static struct kn_map contexts;
static struct kn_context nobody;
struct kn_context *kn_recent_context = &nobody;

/* The ranks take turns in a space of 2^61, from a random start so that jobs that meet do not clash
 * either. The top bit sets these ids apart from the fixed ones. */
uint64_t kn_context_id_create(void)
{
    static uint64_t made;
    uint64_t serial = kn_job.id + made++ * (uint64_t)kn_job.size + (uint64_t)kn_job.rank;
    return serial * KN_SUBCONTEXTS | UINT64_C(1) << 63;
}

uint64_t kn_context_id_of_hash(uint64_t hash)
{
    return (hash >> 2 | UINT64_C(1) << 62) / KN_SUBCONTEXTS * KN_SUBCONTEXTS;
}

struct kn_context *kn_context_find(uint64_t id)
{
    struct kn_context *context = kn_map_get(&contexts, id);
    if (!context) {
        context = KN_NEW(struct kn_context);
        context->id = id;
        kn_map_put(&contexts, id, context);
    }
    return kn_recent_context = context;
}

void kn_comm_base_open(struct kn_comm_base *comm, uint64_t context_id)
{
    comm->context_id = context_id;
    comm->context = kn_context_find(context_id);
}

void kn_comm_base_close(struct kn_comm_base *comm)
{
    kn_send_buffer_abandon(&comm->send_buffer);
    struct kn_context *context = comm->context;
    if (!context)
        return;
    comm->context = NULL;
    /* A message that nobody received may yet be cancelled, or be arriving still. */
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++)
        if (context->subcontexts[subcontext].unexpected.entries.first)
            return;
    for (int subcontext = 0; subcontext < KN_SUBCONTEXTS; subcontext++) {
        kn_queue_destroy(&context->subcontexts[subcontext].posted);
        kn_queue_destroy(&context->subcontexts[subcontext].unexpected);
    }
    kn_map_remove(&contexts, context->id);
    kn_recent_context = &nobody;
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
    struct kn_context *context = kn_context_find(kn_context_id_of_hash(hash));
    if (context->extension)
        return kn_retain(context->extension);
    context->extension = KN_NEW(struct kn_comm_base);
    *context->extension = (struct kn_comm_base){KN_OBJECT(KN_NO_KIND, destroy_extension),
                                                comm->rank,
                                                comm->peers,
                                                context->id,
                                                context,
                                                .extended = comm};
    return context->extension;
}

void kn_queues_visit(void (*visit)(struct kn_queues *queues, void *state), void *state)
{
    for (size_t i = 0; i < contexts.capacity; i++) {
        struct kn_context *context = contexts.entries[i].value;
        for (int subcontext = 0; context && subcontext < KN_SUBCONTEXTS; subcontext++)
            visit(&context->subcontexts[subcontext], state);
    }
}

static void count_entries(const struct kn_queue *queue, uint64_t *count)
{
    for (const struct kn_link *link = queue->entries.first; link; link = link->next)
        ++*count;
}

static void count_messages(struct kn_queues *queues, void *count)
{
    count_entries(&queues->unexpected, count);
}

static void count_receives(struct kn_queues *queues, void *count)
{
    count_entries(&queues->posted, count);
}

uint64_t kn_count_queued(bool unexpected)
{
    uint64_t count = unexpected ? kn_overflow_count : 0;
    kn_queues_visit(unexpected ? count_messages : count_receives, &count);
    return count;
}
