/* A buffer has to fit the storage that it begins in. But a datatype's displacements may lead from
 * one variable to another, so one that does not fit is taken apart, down to the pieces that no
 * correct program can spread over two: runs of scalars, and regular repetitions. */
#include "check/memory/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"
#include "check/memory/storage.h"
#include "datatype/build.h"

enum { MOST_PIECES = 1024, MOST_NESTING = 32, PASSED_SLOTS = 4096, MOST_PADDING = 16 };

/* Hashes of buffers that have been checked, each with its largest count. A stale or torn entry can
 * only hide a fault. */
static struct passed {
    _Atomic uint64_t key;
    _Atomic MPI_Count count;
} passed[PASSED_SLOTS];

struct check {
    struct kn_lookup lookup;
    int pieces_left;
    /* What is wrong, to follow the argument's name; or empty. */
    char fault[KN_DESCRIPTION_BYTES + 512];
    enum kn_finding_kind kind;
    bool is_freed;
};

struct span {
    uintptr_t start, end;
};

static struct span span_of(struct kn_elements elements)
{
    MPI_Count low;
    const size_t bytes = kn_type_span(elements.type, elements.count, &low);
    const uintptr_t start = elements.address + (uintptr_t)low;
    return (struct span){start, start + bytes};
}

static uintptr_t first_byte(struct kn_elements elements)
{
    return elements.address + (uintptr_t)elements.type->true_lb;
}

static struct kn_elements moved(struct kn_elements elements, MPI_Count steps, MPI_Count stride)
{
    elements.address += (uintptr_t)steps * (uintptr_t)stride;
    return elements;
}

static bool contains(const struct kn_storage *storage, struct span span)
{
    return span.start >= storage->start && span.start <= span.end && span.end <= storage->end;
}

static const char *pointer_advice(const struct kn_storage *storage)
{
    const bool is_pointer = storage->kind != KN_IN_FRAME && storage->kind != KN_IN_HEAP &&
                            storage->variable && storage->variable->type->kind == KN_IS_POINTER;
    return is_pointer ? "; to pass what it points to, leave out the &" : "";
}

static void note_size(struct check *check, const struct kn_storage *storage, struct span span)
{
    char description[KN_DESCRIPTION_BYTES];
    kn_storage_describe(storage, description);
    const bool is_past = span.end > storage->end;
    const size_t excess = is_past ? span.end - storage->end : storage->start - span.start;
    check->kind = KN_FINDING_SIZE;
    check->is_freed = storage->block.is_freed;
    if (check->is_freed)
        snprintf(check->fault, sizeof check->fault, "lies in %s", description);
    else
        snprintf(check->fault, sizeof check->fault, "reaches %zu byte%s %s of %s%s", excess,
                 excess == 1 ? "" : "s", is_past ? "past the end" : "before the start", description,
                 pointer_advice(storage));
}

static void note_type(struct check *check, const struct kn_storage *storage,
                      const struct kn_disagreement *found)
{
    char description[KN_DESCRIPTION_BYTES];
    kn_storage_describe(storage, description);
    const char *member = *found->path ? strchr(found->path, '.') + 1 : "";
    check->kind = KN_FINDING_TYPE;
    snprintf(check->fault, sizeof check->fault, "has an %.64s %s the %.128s%s%s %s %s%s",
             kn_type_label(found->scalar), found->shift ? "on part of" : "in place of",
             found->declared->name, *member ? " member " : "", member,
             storage->kind == KN_IN_HEAP && storage->variable->target ? "behind" : "in",
             description, pointer_advice(storage));
}

static void check_types(struct check *check, struct kn_elements elements,
                        struct kn_storage *storage)
{
    if (*check->fault || !kn_checks(KN_FINDING_TYPE))
        return;
    if (storage->kind == KN_IN_HEAP)
        kn_storage_find_type(&check->lookup, elements, storage);
    if (!storage->view_count)
        return;
    struct kn_disagreement found;
    for (int i = 1; i < storage->view_count; i++)
        if (kn_elements_agree(elements, storage->views[i], &found))
            return;
    if (!kn_elements_agree(elements, storage->views[0], &found) &&
        !kn_storage_may_be_reused(&check->lookup, elements, storage))
        note_type(check, storage, &found);
}

/* Elements one after the other, or the blocks of a vector. */
struct repetition {
    struct kn_elements first;
    MPI_Count count, stride;
    /* The program has not chosen the stride. */
    bool is_natural;
};

static bool find_repetition(struct kn_elements elements, struct repetition *found)
{
    const struct kn_type *type = elements.type;
    const struct kn_shape *shape = &type->shape;
    const MPI_Count unit = kn_shape_unit(shape);
    if (elements.count > 1) {
        const bool is_natural =
            !type->marked || labs(type->extent) < type->true_extent + MOST_PADDING;
        *found = (struct repetition){
            {elements.address, 1, type}, elements.count, type->extent, is_natural};
    } else if (shape->repeats > 1 && shape->part_count == 1) {
        const struct kn_elements block = {elements.address, shape->parts->count,
                                          shape->parts->type};
        *found = (struct repetition){moved(block, shape->parts->offset, unit), shape->repeats,
                                     shape->stride * unit, false};
    } else {
        return false;
    }
    return true;
}

/* Two may be the distance between two variables apart, but more only by chance. */
static bool stays_in(const struct kn_storage *storage, const struct repetition *repetition)
{
    const uintptr_t second = first_byte(moved(repetition->first, 1, repetition->stride));
    return contains(storage, span_of(repetition->first)) &&
           (repetition->is_natural || repetition->count > 2 ||
            contains(storage, (struct span){second, second + 1}));
}

/* Too large for the frame of a function that recurses. Returns whether the elements are done. */
static KN_NOINLINE bool check_whole(struct check *check, struct kn_elements elements,
                                    const struct repetition *repetition)
{
    struct kn_storage storage;
    kn_storage_find(&check->lookup, first_byte(repetition ? repetition->first : elements),
                    &storage);
    const bool is_run = elements.type->permanent;
    if (storage.kind == KN_IN_UNKNOWN)
        return is_run;
    const struct span span = span_of(elements);
    if (contains(&storage, span) && !storage.block.is_freed)
        check_types(check, elements, &storage);
    else if (is_run || storage.block.is_freed || (repetition && stays_in(&storage, repetition)))
        note_size(check, &storage, span);
    else
        return false;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): datatypes nest, and are followed up to MOST_NESTING.
static void check_elements(struct check *check, struct kn_elements elements, int nesting)
{
    const bool has_size_fault = *check->fault && check->kind == KN_FINDING_SIZE;
    if (!elements.count || !elements.type->size || has_size_fault || nesting == MOST_NESTING ||
        check->pieces_left-- <= 0)
        return;
    struct repetition repetition;
    const bool repeats = find_repetition(elements, &repetition);
    if (check_whole(check, elements, repeats ? &repetition : NULL))
        return;
    if (repeats) {
        check_elements(check, repetition.first, nesting + 1);
        check_elements(check, moved(repetition.first, repetition.count - 1, repetition.stride),
                       nesting + 1);
        return;
    }
    const struct kn_shape *shape = &elements.type->shape;
    for (MPI_Count i = 0; i < shape->part_count && check->pieces_left > 0; i++) {
        const struct kn_part *part = &shape->parts[i];
        const struct kn_elements block = {elements.address, part->count, part->type};
        check_elements(check, moved(block, part->offset, kn_shape_unit(shape)), nesting + 1);
    }
}

static bool is_unmapped(uintptr_t address)
{
    const uintptr_t page = (uintptr_t)getpagesize();
    unsigned char residence;
    return mincore((void *)(address - address % page), 1, &residence) != 0 && errno == ENOMEM;
}

static void check_mapped(struct check *check, struct span span)
{
    const bool begins_outside = is_unmapped(span.start);
    if (!begins_outside && !is_unmapped(span.end - 1))
        return;
    check->kind = KN_FINDING_SIZE;
    snprintf(check->fault, sizeof check->fault, "%s at %#lx, where the process has no memory",
             begins_outside ? "begins" : "ends", begins_outside ? span.start : span.end - 1);
}

static void find_fault(struct check *check, struct kn_elements elements, bool is_hasty)
{
    check->lookup.is_hasty = is_hasty;
    check->pieces_left = MOST_PIECES;
    *check->fault = '\0';
    check->is_freed = false;
    check_elements(check, elements, 0);
}

static KN_NOINLINE void check_slowly(struct kn_side side, const char *name,
                                     struct kn_elements elements)
{
    const int former_errno = errno;
    /* The calling thread may have a small stack. */
    struct check *check = kn_reallocate(NULL, 1, sizeof *check);
    check->lookup.has_frames = false;
    find_fault(check, elements, true);
    /* Describing a freed block may have pushed it out of the quarantine. */
    if (*check->fault && !check->is_freed)
        find_fault(check, elements, false);
    if (!*check->fault)
        check_mapped(check, span_of(elements));
    if (*check->fault && check->kind == KN_FINDING_TYPE)
        kn_finding(check->kind, side, KN_NO_SIDE, "%s of %s %s", name, side.call, check->fault);
    else if (*check->fault)
        kn_fatal_finding(check->kind, side, KN_NO_SIDE, "%s of %s (%lld of %s) %s", name, side.call,
                         (long long)elements.count, kn_type_label(elements.type), check->fault);
    free(check);
    errno = former_errno;
}

void kn_check_memory(struct kn_side side, const char *name, const void *address, MPI_Count count,
                     const struct kn_type *type)
{
    if (!count || !type->size || !(kn_checks(KN_FINDING_SIZE) || kn_checks(KN_FINDING_TYPE)))
        return;
    const struct kn_elements elements = {(uintptr_t)address, count, type};
    const struct span span = span_of(elements);
    uint64_t key = kn_hash_number((uintptr_t)side.site ^ (uintptr_t)name << 16, (uintptr_t)type);
    struct kn_heap_block block = {0};
    if (kn_heap_block_around(span.start, &block) && !block.is_freed &&
        span.end - block.start <= block.size) {
        /* Only the types are left, which seldom differ between the blocks of one origin. */
        key = kn_hash_number(key, (uintptr_t)block.caller);
        count = 1;
    } else {
        key = kn_hash_number(key ^ span.start, (uintptr_t)__builtin_frame_address(0));
        key = kn_hash_number(key ^ (uint64_t)type->true_extent, 2 * block.size + block.is_freed);
    }
    struct passed *slot = &passed[key % PASSED_SLOTS];
    if (atomic_load_explicit(&slot->key, memory_order_relaxed) == key &&
        atomic_load_explicit(&slot->count, memory_order_relaxed) >= count)
        return;
    check_slowly(side, name, elements);
    atomic_store_explicit(&slot->count, count, memory_order_relaxed);
    atomic_store_explicit(&slot->key, key, memory_order_relaxed);
}
