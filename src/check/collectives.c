#include "check/collectives.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "check/hold.h"
#include "check/packets.h"
#include "check/requests.h"
#include "io/file.h"
#include "op/op.h"
#include "rma/window.h"
#include "wireup/failed.h"

enum { BRANCHES = 4, NOBODY = -1 };

/* It has no padding. A block is in `common.signature`. */
struct packet {
    enum { CALL, BLOCK, ALL_HAVE_COME } kind;
    int place;
    uint64_t key;
    struct kn_common_arguments common;
};

struct early_packet {
    struct kn_link link;
    struct kn_side from;
    struct packet packet;
};

struct collective {
    struct kn_checked_operation operation;
    struct kn_endpoint *endpoint;
    uint64_t key;
    /* Until this rank makes the call, `side` is empty and packets wait. */
    struct kn_side side;
    struct kn_list early;
    /* Retained while the call or its request owns this. */
    struct kn_comm_base *comm;
    struct kn_common_arguments common;
    int parent, children[BRANCHES], child_count;
    /* The children that have not told yet, and 1 while this rank is beginning. */
    int calls_due;
    /* Those that have come have no process any more. */
    struct kn_checked_blocks expected;
    int blocks_due;
    bool all_have_come, is_over, is_released;
};

static struct kn_map *held_collectives(void)
{
    return kn_endpoint_state(kn_held_endpoint(), KN_STATE_CHECKED_COLLECTIVES,
                             sizeof(struct kn_map));
}

static struct collective *collective_of(uint64_t key)
{
    struct collective *collective = kn_map_get(held_collectives(), key);
    if (!collective) {
        collective = KN_NEW(struct collective);
        *collective = (struct collective){.endpoint = kn_held_endpoint(), .key = key};
        kn_map_put(held_collectives(), key, collective);
    }
    return collective;
}

static void tell(const struct collective *collective, int proc, struct packet packet)
{
    packet.key = collective->key;
    kn_check_tell(proc, KN_TOPIC_COLLECTIVE,
                  packet.kind == ALL_HAVE_COME ? KN_NO_SIDE : collective->side, &packet,
                  sizeof packet);
}

/* A call with large counts matches its twin. */
static size_t length_of_name(const char *call)
{
    const size_t length = strlen(call);
    return strcmp(call + length - 2, "_c") == 0 ? length - 2 : length;
}

static void compare_functions(struct kn_side own, struct kn_side other)
{
    const size_t length = length_of_name(own.call);
    if (length != length_of_name(other.call) || strncmp(own.call, other.call, length) != 0)
        kn_fatal_finding(KN_FINDING_COLLECTIVE, own, other,
                         "the order of collective calls differs: rank %d calls %s where rank %d "
                         "calls %s",
                         own.rank, own.call, other.rank, other.call);
}

static const char *name_of_op(int op)
{
    return op < 0 ? "a user's operation" : kn_object_at((size_t)op)->default_name;
}

static enum kn_finding_kind kind_of_difference(const struct kn_signature *a,
                                               const struct kn_signature *b)
{
    const bool in_count_alone =
        a->bytes != b->bytes && (!a->bytes || !b->bytes || a->runs[0].handle == b->runs[0].handle);
    return in_count_alone ? KN_FINDING_COLLECTIVE : KN_FINDING_TYPE;
}

static void compare_calls(const struct collective *collective, struct kn_side other,
                          const struct kn_common_arguments *its)
{
    const struct kn_side own = collective->side;
    const struct kn_common_arguments *ours = &collective->common;
    if (ours->root_proc && its->root_proc && ours->root_proc != its->root_proc)
        kn_fatal_finding(KN_FINDING_COLLECTIVE, own, other,
                         "the root of %s is %d in rank %d, but %d in rank %d", own.call, ours->root,
                         own.rank, its->root, other.rank);
    if (ours->op && its->op && ours->op != its->op)
        kn_finding(KN_FINDING_COLLECTIVE, own, other,
                   "the operation of %s is %s in rank %d, but %s in rank %d", own.call,
                   name_of_op(ours->op), own.rank, name_of_op(its->op), other.rank);
    if (ours->has_signature && its->has_signature &&
        !kn_signatures_are_equal(&ours->signature, &its->signature))
        kn_finding(kind_of_difference(&ours->signature, &its->signature), own, other,
                   "%s has %s in rank %d, but %s in rank %d", own.call,
                   kn_signature_text(&ours->signature).text, own.rank,
                   kn_signature_text(&its->signature).text, other.rank);
    else if (ours->hash_of_counts && its->hash_of_counts &&
             ours->hash_of_counts != its->hash_of_counts)
        kn_finding(KN_FINDING_COLLECTIVE, own, other,
                   "recvcounts of %s differs between ranks %d and %d", own.call, own.rank,
                   other.rank);
}

void kn_check_block(struct kn_side sender, const struct kn_signature *sent, struct kn_side receiver,
                    const struct kn_signature *expected)
{
    if (!kn_signatures_are_equal(sent, expected))
        kn_finding(kind_of_difference(sent, expected), sender,
                   sender.rank == receiver.rank ? KN_NO_SIDE : receiver,
                   "in %s, rank %d sends %s to rank %d, which receives %s", receiver.call,
                   sender.rank, kn_signature_text(sent).text, receiver.rank,
                   kn_signature_text(expected).text);
}

static void take_block(struct collective *collective, struct kn_side from,
                       const struct packet *packet)
{
    const struct kn_checked_blocks *expected = &collective->expected;
    int place = expected->count > 1 ? packet->place : 0;
    while (place < expected->count && expected->items[place].proc != from.rank)
        place++;
    /* The roots differ, which the tree will tell. */
    if (place >= expected->count)
        return;
    expected->items[place].proc = NOBODY;
    collective->blocks_due--;
    kn_check_block(from, &packet->common.signature, collective->side,
                   &expected->items[place].signature);
}

static void tell_children(struct collective *collective)
{
    collective->all_have_come = true;
    for (int i = 0; i < collective->child_count; i++)
        tell(collective, collective->children[i], (struct packet){.kind = ALL_HAVE_COME});
}

static void count_call(struct collective *collective)
{
    if (--collective->calls_due)
        return;
    if (collective->parent == NOBODY)
        tell_children(collective);
    else
        tell(collective, collective->parent, (struct packet){CALL, .common = collective->common});
}

static void take(struct collective *collective, struct kn_side from, const struct packet *packet)
{
    if (packet->kind == ALL_HAVE_COME) {
        tell_children(collective);
        return;
    }
    compare_functions(collective->side, from);
    if (packet->kind == BLOCK) {
        take_block(collective, from, packet);
    } else {
        compare_calls(collective, from, &packet->common);
        count_call(collective);
    }
}

static void end(struct collective *collective)
{
    collective->is_over = true;
    kn_map_remove(held_collectives(), collective->key);
    kn_endpoint_add_work(collective->endpoint, -1);
}

static void note_if_over(struct collective *collective)
{
    if (!collective->is_over && collective->all_have_come && !collective->blocks_due) {
        end(collective);
        if (collective->is_released)
            kn_check_confirm_release();
    }
}

static void free_if_unused(struct collective *collective)
{
    if (collective->is_over && !collective->comm) {
        free(collective->expected.items);
        free(collective);
    }
}

static void listen(struct kn_side from, const void *body, size_t bytes)
{
    const struct packet *packet = body;
    struct collective *collective = collective_of(packet->key);
    if (collective->side.call) {
        take(collective, from, packet);
        note_if_over(collective);
        free_if_unused(collective);
        return;
    }
    struct early_packet *early = KN_NEW(struct early_packet);
    *early = (struct early_packet){.from = from, .packet = *packet};
    kn_list_append(&collective->early, &early->link);
}

KN_AT_LOAD void listen_to_collectives(void)
{
    kn_check_listen(KN_TOPIC_COLLECTIVE, listen);
}

/* An intercommunicator's tree has both groups, first the one with the lower first process. */
static void find_relatives(struct collective *collective, const struct kn_comm *comm)
{
    const struct kn_procs nobody = {0}, *own = &comm->group->procs;
    const struct kn_procs *other = comm->remote_group ? &comm->remote_group->procs : &nobody;
    const bool is_first = !other->size || kn_procs_at(own, 0) < kn_procs_at(other, 0);
    const struct kn_procs *first = is_first ? own : other, *second = is_first ? other : own;
    const int index = comm->base.rank + (is_first ? 0 : other->size);
#define PROC_AT(i)                                                                                 \
    ((i) < first->size ? kn_procs_at(first, i) : kn_procs_at(second, (i)-first->size))
    collective->parent = index ? PROC_AT((index - 1) / BRANCHES) : NOBODY;
    for (int64_t child = (int64_t)index * BRANCHES + 1;
         child < own->size + other->size && collective->child_count < BRANCHES; child++)
        collective->children[collective->child_count++] = PROC_AT((int)child);
    collective->calls_due = collective->child_count + 1;
}

static struct collective *begin(struct kn_side side, struct kn_comm *comm)
{
    struct collective *collective = collective_of(
        kn_hash_number(kn_hash_number(0, comm->base.context_id), (uint64_t)comm->checked_calls++));
    collective->side = side;
    find_relatives(collective, comm);
    return collective;
}

static void take_early_packets(struct collective *collective)
{
    KN_LIST_FOR_EACH (link, &collective->early) {
        struct early_packet *early = KN_CONTAINER(link, struct early_packet, link);
        take(collective, early->from, &early->packet);
        free(early);
    }
}

static void hold(struct kn_checked_operation *operation, bool may_hold)
{
    struct collective *collective = (struct collective *)operation;
    KN_HOLD(collective->endpoint);
    if (may_hold)
        collective->is_released |=
            kn_check_hold(&collective->is_over, collective->side, collective->comm, NULL);
}

static void disown(struct kn_checked_operation *operation)
{
    struct collective *collective = (struct collective *)operation;
    KN_HOLD(collective->endpoint);
    if (!collective->is_over && kn_check_is_broken(collective->comm))
        end(collective);
    kn_release(collective->comm);
    collective->comm = NULL;
    free_if_unused(collective);
}

static bool is_compared(const struct kn_comm *comm)
{
    if (!kn_checks(KN_FINDING_COLLECTIVE) || !comm->base.context || !kn_check_reaches_all(comm))
        return false;
    KN_HOLD(kn_endpoint_of(&comm->base));
    return !kn_check_is_broken(&comm->base);
}

void kn_check_collective(struct kn_checked_call *call, struct kn_comm *comm, bool is_blocking,
                         const struct kn_common_arguments *common, struct kn_checked_blocks sent,
                         struct kn_checked_blocks expected)
{
    static const struct kn_checked_operation_class class = {.completed = hold, .destroy = disown};
    if (!is_compared(comm)) {
        free(sent.items);
        free(expected.items);
        return;
    }
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct collective *collective = begin(call->side, comm);
    const int64_t calls = comm->checked_calls;
    collective->operation.class = &class;
    collective->comm = kn_retain(&comm->base);
    collective->common = *common;
    collective->expected = expected;
    for (int i = 0; i < expected.count; i++)
        collective->blocks_due += expected.items[i].proc != NOBODY;
    /* Other members wait for what this one passes on, whatever its program does. */
    kn_endpoint_add_work(collective->endpoint, 1);
    for (const struct kn_checked_block *block = sent.items; sent.count--; block++)
        if (block->proc != NOBODY)
            tell(collective, block->proc,
                 (struct packet){BLOCK, block->place, .common.signature = block->signature});
    free(sent.items);
    take_early_packets(collective);
    count_call(collective);
    note_if_over(collective);
    hold(&collective->operation, is_blocking);
    if (collective->all_have_come)
        comm->synchronised_calls = calls;
    if (!collective->is_over)
        kn_expect_progress(collective->endpoint);
    if (is_blocking)
        disown(&collective->operation);
    else
        call->operation = &collective->operation;
}

void kn_check_collective_on(struct kn_checked_call *call, void *any_object, bool is_blocking)
{
    const enum kn_kind kind = ((const struct kn_object *)any_object)->kind;
    struct kn_comm *comm = kind == KN_WIN    ? ((struct kn_win *)any_object)->comm
                           : kind == KN_FILE ? ((struct kn_file *)any_object)->comm
                                             : any_object;
    const struct kn_checked_blocks none = {0};
    kn_check_collective(call, comm, is_blocking, &(struct kn_common_arguments){0}, none, none);
}

/* Nothing is passed on, since the others may have left by then. */
void kn_check_last_collective(struct kn_side side, struct kn_comm *comm)
{
    if (!is_compared(comm) || kn_failed_count())
        return;
    KN_HOLD(kn_endpoint_of(&comm->base));
    struct collective *collective = begin(side, comm);
    take_early_packets(collective);
    if (collective->parent != NOBODY)
        tell(collective, collective->parent, (struct packet){.kind = CALL});
}
