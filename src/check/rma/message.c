#include "check/rma/message.h"

#include "base/memory.h"
#include "core_api.h"
#include "debug/site.h"
#include "fault/clone.h"
#include "p2p/p2p.h"

/* A target drops the accesses after so many. */
enum { MOST_HEARD = 1 << 18 };

/* The accesses follow it, and then the texts, each with its terminator. An access's function and
 * site travel as the numbers of their texts. The first access is the opening's. */
struct header {
    uint32_t accesses, texts;
    int32_t assertion, has_unlisted_updates;
};

struct texts {
    /* Each text's number plus 1, by its address. */
    struct kn_map numbers;
    char *bytes;
    size_t length;
};

static const char *number_of(struct texts *texts, const char *text)
{
    uintptr_t number = (uintptr_t)kn_map_get(&texts->numbers, (uintptr_t)text);
    if (!number) {
        number = texts->numbers.count + 1;
        kn_map_put(&texts->numbers, (uintptr_t)text, (void *)number);
        const size_t bytes = strlen(text) + 1;
        texts->bytes = kn_reallocate(texts->bytes, texts->length + bytes, 1);
        memcpy(texts->bytes + texts->length, text, bytes);
        texts->length += bytes;
    }
    return (const char *)(number - 1);
}

static struct kn_data encode(struct header header, struct kn_accesses *accesses)
{
    struct texts texts = {.bytes = kn_allocate(1, 1)};
    for (size_t i = 0; i < accesses->count; i++) {
        accesses->items[i].function = number_of(&texts, accesses->items[i].function);
        accesses->items[i].site = number_of(&texts, accesses->items[i].site);
    }
    header.accesses = (uint32_t)accesses->count;
    header.texts = (uint32_t)texts.numbers.count;
    const size_t listed = accesses->count * sizeof *accesses->items;
    const size_t bytes = sizeof header + listed + texts.length;
    char *message = kn_reallocate(NULL, bytes, 1), *end = message;
    end = mempcpy(end, &header, sizeof header);
    end = mempcpy(end, accesses->items, listed);
    memcpy(end, texts.bytes, texts.length);
    kn_map_clear(&texts.numbers);
    free(texts.bytes);
    return kn_data_bytes(message, bytes);
}

static void free_message(struct kn_request *request, void *message)
{
    free(message);
}

void kn_window_tell(struct kn_checked_win *checked, int rank, enum kn_window_tag tag,
                    const struct kn_opening *opening, struct kn_target_log *log)
{
    struct kn_accesses accesses = {0};
    kn_accesses_append(&accesses, &opening->period);
    if (log)
        kn_log_take_active(log, &accesses);
    for (size_t i = 0; log && tag == KN_TAG_FENCED && i < log->passive.count; i++)
        kn_accesses_append(&accesses, &log->passive.items[i]);
    const struct kn_data message =
        encode((struct header){.assertion = opening->assertion,
                               .has_unlisted_updates = log && log->has_unlisted_updates},
               &accesses);
    kn_accesses_clear(&accesses);
    const struct kn_envelope to = kn_clone_envelope(checked->comm, rank, tag);
    if (kn_try_transmit(&to, &message))
        free(message.base);
    else
        kn_request_then(kn_post_send(&to, &message, KN_SEND_STANDARD), free_message, message.base);
}

static void decode(const struct kn_checked_win *checked, const struct header *header,
                   struct kn_opening *opening, struct kn_heard *heard)
{
    const struct kn_access *accesses = (const struct kn_access *)(header + 1);
    const char **texts = kn_allocate(header->texts, sizeof *texts);
    const char *text = (const char *)(accesses + header->accesses);
    for (size_t i = 0; i < header->texts; i++, text += strlen(text) + 1)
        texts[i] = kn_site_intern(text);
    heard->has_unlisted_updates |= header->has_unlisted_updates;
    for (size_t i = 0; i < header->accesses; i++) {
        struct kn_access access = accesses[i];
        access.function = texts[(uintptr_t)access.function];
        access.site = texts[(uintptr_t)access.site];
        if (i == 0)
            *opening =
                (struct kn_opening){kn_access_side(checked, &access), header->assertion, access};
        else if (heard->active.count + heard->passive.count == MOST_HEARD)
            heard->has_unlisted_updates = true;
        else
            kn_accesses_append(access.is_passive ? &heard->passive : &heard->active, &access);
    }
    free(texts);
}

int kn_window_hear(struct kn_checked_win *checked, int rank, enum kn_window_tag tag,
                   struct kn_opening *opening, struct kn_heard *heard)
{
    struct kn_status status;
    struct kn_envelope from = kn_clone_envelope(checked->comm, rank, tag);
    KN_TRY(kn_await_message(&from, &status));
    void *message = kn_reallocate(NULL, (size_t)status.bytes, 1);
    from.rank = status.source;
    const struct kn_data data = kn_data_bytes(message, (size_t)status.bytes);
    const int rc = kn_receive(&from, &data, NULL);
    if (rc == MPI_SUCCESS)
        decode(checked, message, opening, heard);
    free(message);
    return rc;
}

static int count_origins(struct kn_checked_win *checked, int *count)
{
    int *is_target = kn_allocate((size_t)checked->comm->base.peers.size, sizeof *is_target);
    KN_LIST_FOR_EACH (link, &checked->all_logs)
        is_target[KN_CONTAINER(link, struct kn_target_log, link)->rank] = 1;
    const int rc = kn_reduce_scatter_block(is_target, count, 1, kn_type_named(MPI_INT),
                                           kn_op_named(MPI_SUM), checked->comm, KN_BLOCKING_FORM);
    free(is_target);
    return rc;
}

/* No rank gets past the count before all have left the last exchange, so the two do not mix. */
int kn_window_exchange(struct kn_checked_win *checked, const struct kn_opening *own,
                       struct kn_opening *previous, struct kn_heard *heard)
{
    const int rank = checked->comm->base.rank, size = checked->comm->base.peers.size;
    kn_log_of(checked, (rank + 1) % size);
    int origins;
    KN_TRY(count_origins(checked, &origins));
    KN_LIST_FOR_EACH (link, &checked->all_logs) {
        struct kn_target_log *log = KN_CONTAINER(link, struct kn_target_log, link);
        kn_window_tell(checked, log->rank, KN_TAG_FENCED, own, log);
    }
    while (origins--) {
        struct kn_opening opening = {0};
        KN_TRY(kn_window_hear(checked, MPI_ANY_SOURCE, KN_TAG_FENCED, &opening, heard));
        if ((opening.period.rank + 1) % size == rank)
            *previous = opening;
    }
    return MPI_SUCCESS;
}

void kn_heard_clear(struct kn_heard *heard)
{
    kn_accesses_clear(&heard->active);
    kn_accesses_clear(&heard->passive);
}
