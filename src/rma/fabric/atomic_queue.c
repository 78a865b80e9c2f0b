#include "rma/fabric/atomic_queue.h"

#include "base/memory.h"
#include "object/error_class.h"

/* Of one queue, and of all of an endpoint's. */
enum { MOST_UPDATES = 1024, MOST_TOTAL_UPDATES = 16384 };

enum method { ADD, SWAP, COMPARE_SWAP, LOOP };

/* Here and below, an element of 4 bytes begins its uint64_t, and the rest is zero. */
struct update {
    /* In its word's list, and in its queue's. */
    struct kn_link link, unfinished;
    uint64_t number;
    const struct kn_op *op;
    const struct kn_type *basic;
    size_t offset, bytes;
    enum method method;
    uint64_t operand, expected;
    char *result;
    struct kn_request *request;
};

/* Eight aligned bytes of the remote memory. */
struct word {
    struct kn_link link;
    struct kn_atomic_queue *queue;
    uint64_t key;
    struct kn_list updates;
    /* How many of the first updates its latest atomic stands for. */
    size_t merged;
    /* What a loop takes the element to hold. */
    uint64_t guess;
    struct kn_atomic_words atomic;
    struct kn_completion_counter counter;
};

static struct kn_rma_state *rma(void)
{
    return kn_rma_state_of(kn_held_endpoint());
}

static void *take_spare(struct kn_list *spares, size_t bytes)
{
    struct kn_link *link = spares->last;
    if (!link)
        return kn_allocate(1, bytes);
    kn_list_remove(spares, link);
    return link;
}

static struct update *first_of(const struct word *word)
{
    return (struct update *)word->updates.first;
}

static struct update *next_of(const struct update *update)
{
    return (struct update *)update->link.next;
}

static uint64_t applied(const struct update *update, uint64_t value)
{
    struct kn_data element = kn_data_bytes(&value, update->bytes);
    kn_op_accumulate(update->op, update->basic, &element, 0, &update->operand, update->bytes);
    return value;
}

static uint64_t all_applied(const struct word *word, uint64_t value)
{
    const struct update *update = first_of(word);
    for (size_t i = 0; i < word->merged; i++, update = next_of(update))
        value = applied(update, value);
    return value;
}

static size_t count_mergeable(const struct update *first)
{
    size_t count = 1;
    for (const struct update *other = next_of(first);
         other && first->method != COMPARE_SWAP && other->method == first->method &&
         other->offset == first->offset && other->bytes == first->bytes;
         other = next_of(other))
        count++;
    return count;
}

/* This runs inside the library, so all else is left to the task. */
static void atomic_ended(struct kn_completion_counter *counter)
{
    struct word *word = KN_CONTAINER(counter, struct word, counter);
    kn_list_append(&word->queue->ended, &word->link);
    kn_task_add(kn_held_endpoint(), &word->queue->task);
}

static bool try_to_post(struct word *word)
{
    static const enum kn_atomic atomics[] = {[ADD] = KN_ATOMIC_ADD,
                                             [SWAP] = KN_ATOMIC_SWAP,
                                             [COMPARE_SWAP] = KN_ATOMIC_COMPARE_SWAP,
                                             [LOOP] = KN_ATOMIC_COMPARE_SWAP};
    const struct update *first = first_of(word);
    word->merged = count_mergeable(first);
    /* The last update may have been wider. */
    memset((char *)&word->guess + first->bytes, 0, sizeof word->guess - first->bytes);
    word->atomic = (struct kn_atomic_words){
        .operand = all_applied(word, first->method == LOOP ? word->guess : 0),
        .expected = first->method == LOOP ? word->guess : first->expected};
    return kn_remote_atomic(word->queue->remote, atomics[first->method], first->offset,
                            first->bytes, &word->atomic, &word->counter);
}

/* Says whether there was room for any. An atomic may end at once, and so needs its word's link. */
static bool post_words(struct kn_atomic_queue *queue)
{
    bool has_posted = false;
    KN_LIST_FOR_EACH (link, &queue->unposted) {
        kn_list_remove(&queue->unposted, link);
        if (!try_to_post((struct word *)link)) {
            kn_list_append(&queue->unposted, link);
            break;
        }
        has_posted = true;
    }
    return has_posted;
}

static void end_first_update(struct word *word)
{
    struct update *update = first_of(word);
    struct kn_request *request = update->request;
    if (request) {
        request->state = (void *)((uintptr_t)request->state - 1);
        if (!request->state)
            kn_request_complete(request);
    }
    word->queue->updates--;
    kn_list_remove(&word->queue->unfinished, &update->unfinished);
    kn_list_remove(&word->updates, &update->link);
    rma()->atomic_updates--;
    kn_list_append(&rma()->spare_updates, &update->link);
}

static void take_result(struct word *word)
{
    const struct update *first = first_of(word);
    uint64_t value = 0;
    memcpy(&value, &word->atomic.result, first->bytes);
    /* A swap that would have changed nothing is as good as made. */
    if (first->method == LOOP && value != word->guess && all_applied(word, value) != value)
        word->merged = 0;
    for (; word->merged; word->merged--) {
        const struct update *update = first_of(word);
        if (update->result)
            memcpy(update->result, &value, update->bytes);
        value = applied(update, value);
        end_first_update(word);
    }
    word->guess = value;
}

static bool run(struct kn_task *task)
{
    struct kn_atomic_queue *queue = KN_CONTAINER(task, struct kn_atomic_queue, task);
    bool has_happened = queue->ended.first;
    KN_LIST_FOR_EACH (link, &queue->ended) {
        struct word *word = (struct word *)link;
        kn_list_remove(&queue->ended, link);
        take_result(word);
        if (!word->updates.first)
            kn_map_remove(&queue->words, word->key);
        kn_list_append(word->updates.first ? &queue->unposted : &rma()->spare_words, link);
    }
    has_happened |= post_words(queue);
    if (queue->unposted.first)
        kn_task_enqueue(kn_held_endpoint(), task);
    if (has_happened && !queue->updates && queue->on_idle)
        queue->on_idle(queue);
    return has_happened;
}

static enum method method_of(const struct kn_update *update)
{
    const enum kn_operation operation = update->op->operation;
    if (operation == KN_OP_REPLACE)
        return update->expected ? COMPARE_SWAP : SWAP;
    return operation == KN_OP_NO_OP ||
                   (operation == KN_OP_SUM && update->basic->family == KN_INTEGER)
               ? ADD
               : LOOP;
}

void kn_atomic_queue_add(struct kn_atomic_queue *queue, size_t offset,
                         const struct kn_update *update, struct kn_request *request)
{
    struct update *kept = take_spare(&rma()->spare_updates, sizeof *kept);
    *kept = (struct update){.number = ++queue->last,
                            .op = update->op,
                            .basic = update->basic,
                            .offset = offset,
                            .bytes = update->bytes,
                            .method = method_of(update),
                            .result = update->result,
                            .request = request};
    if (update->op->operation != KN_OP_NO_OP)
        memcpy(&kept->operand, update->operand, update->bytes);
    if (update->expected)
        memcpy(&kept->expected, update->expected, update->bytes);
    if (request)
        request->state = (void *)((uintptr_t)request->state + 1);
    queue->updates++;
    kn_list_append(&queue->unfinished, &kept->unfinished);
    if (update->result)
        queue->last_fetch = kept->number;
    rma()->atomic_updates++;

    const uint64_t key = (queue->remote->base + offset) / sizeof(uint64_t);
    struct word *word = kn_map_get(&queue->words, key);
    if (word) {
        kn_list_append(&word->updates, &kept->link);
        return;
    }
    word = take_spare(&rma()->spare_words, sizeof *word);
    *word = (struct word){.queue = queue, .key = key, .counter.done = atomic_ended};
    kn_map_put(&queue->words, key, word);
    kn_list_append(&word->updates, &kept->link);
    queue->task.run = run;
    if (!queue->unposted.first && try_to_post(word))
        return;
    kn_list_append(&queue->unposted, &word->link);
    kn_task_add(kn_held_endpoint(), &queue->task);
}

void kn_atomic_queue_add_word(struct kn_atomic_queue *queue, uint64_t operand,
                              const uint64_t *expected, uint64_t *result)
{
    struct kn_update update = {kn_op_named(expected ? MPI_REPLACE : MPI_SUM),
                               kn_type_named(MPI_UINT64_T),
                               sizeof operand,
                               (const char *)&operand,
                               (const char *)expected,
                               (char *)result};
    kn_atomic_queue_add(queue, 0, &update, NULL);
}

bool kn_atomic_queue_has_ended(const struct kn_atomic_queue *queue, uint64_t number)
{
    const struct kn_link *oldest = queue->unfinished.first;
    return !oldest || KN_CONTAINER(oldest, struct update, unfinished)->number > number;
}

/* The total limit spares an idle queue, so that slow targets do not hold up all others. */
bool kn_atomic_queue_has_room(const struct kn_atomic_queue *queue)
{
    return queue->updates < MOST_UPDATES &&
           (rma()->atomic_updates < MOST_TOTAL_UPDATES || !queue->updates);
}

void kn_atomic_queue_close(struct kn_atomic_queue *queue, const struct kn_target *target)
{
    for (size_t i = 0; i < queue->words.capacity; i++) {
        struct word *word = queue->words.entries[i].value;
        if (!word)
            continue;
        while (word->updates.first) {
            struct kn_request *request = first_of(word)->request;
            if (request && !request->status.error)
                request->status.error = kn_error_capture(kn_fail_for_target(target));
            end_first_update(word);
        }
        kn_list_append(&rma()->spare_words, &word->link);
    }
    kn_map_clear(&queue->words);
    queue->ended = queue->unposted = (struct kn_list){0};
    kn_task_remove(kn_held_endpoint(), &queue->task);
}
