#include "check/memory/storage.h"

#include <stdio.h>

#include "check/memory/statement.h"
#include "debug/site.h"

#define EACH_VARIABLE(variable, list)                                                              \
    for (const struct kn_variable *variable = (list)->items;                                       \
         (list)->count && (variable) < (list)->items + (list)->count; (variable)++)

static const struct kn_frames *frames_of(struct kn_lookup *lookup)
{
    if (!lookup->has_frames)
        kn_frames_capture(&lookup->frames);
    lookup->has_frames = true;
    return &lookup->frames;
}

static bool is_alive(const struct kn_lookup *lookup, const struct kn_frame *frame,
                     const struct kn_variable *variable, bool by_address)
{
    return variable->is_in_scope &&
           (lookup->is_hasty || kn_statement_names(frame->pc, variable, by_address));
}

static bool holds(struct kn_view view, uintptr_t address)
{
    return view.start <= address && address < view.end;
}

/* With a variable, that becomes the storage's. Returns false if there are too many. */
static bool add_view(struct kn_storage *storage, struct kn_view view,
                     const struct kn_variable *variable)
{
    if (storage->view_count == KN_MOST_VIEWS)
        return false;
    struct kn_view *added = &storage->views[storage->view_count++];
    *added = view;
    if (variable) {
        *added = storage->views[0];
        storage->views[0] = view;
        storage->variable = variable;
    }
    return true;
}

/* Only such a variable is sure to begin where others end. */
static bool has_fixed_place(const struct kn_variable *variable)
{
    return variable->location.is_permanent && !variable->location.is_indirect &&
           !variable->dimension_count;
}

/* Where a local lies in its frame. The view is empty if its size is unknown. */
static bool place(const struct kn_variable *variable, const struct kn_frame *frame,
                  struct kn_view *view)
{
    const bool has_place = has_fixed_place(variable) || variable->is_in_scope;
    if (variable->role != KN_OWNS_MEMORY || !has_place ||
        !kn_location_address(variable->location, frame, &view->start) || view->start < frame->sp ||
        view->start >= frame->cfa)
        return false;
    size_t bytes = variable->dimension_count ? variable->step : variable->type->size;
    for (int i = 0; i < variable->dimension_count; i++) {
        const struct kn_dimension *dimension = &variable->dimensions[i];
        uintptr_t bound;
        if (!kn_location_word(dimension->bound, frame, &bound) ||
            __builtin_mul_overflow(bytes, bound + dimension->addend, &bytes))
            return false;
    }
    view->type = variable->dimension_count ? variable->type->element : variable->type;
    view->end = view->start + bytes;
    return bytes <= frame->cfa - view->start;
}

/* Variables overlap where scopes share a place, and in an equivalence. Returns false if one there
 * has no known size. */
static bool take_in_overlapping(const struct kn_variables *variables, struct kn_storage *storage)
{
    bool is_complete = true;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        EACH_VARIABLE (variable, variables) {
            struct kn_view view;
            if (!has_fixed_place(variable) || !place(variable, storage->frame, &view) ||
                view.start >= storage->end || KN_MAX(view.end, view.start + 1) <= storage->start)
                continue;
            is_complete &= view.end > view.start;
            has_grown |= view.start < storage->start || view.end > storage->end;
            storage->start = KN_MIN(storage->start, view.start);
            storage->end = KN_MAX(storage->end, view.end);
        }
    }
    return is_complete;
}

/* Whatever shares a place begins at the same address, so nothing reaches into a later one. */
static void end_at_next_variable(const struct kn_variables *variables, struct kn_storage *storage)
{
    const struct kn_frame *frame = storage->frame;
    const uintptr_t known_end = storage->end;
    *storage = (struct kn_storage){
        .kind = KN_IN_FRAME, .start = frame->sp, .end = frame->cfa, .frame = frame};
    EACH_VARIABLE (variable, variables) {
        struct kn_view view;
        /* An inlined function may build its result within a temporary of its caller's. */
        if (has_fixed_place(variable) && !variable->inlining && place(variable, frame, &view) &&
            view.start >= known_end && view.start < storage->end) {
            storage->end = view.start;
            storage->variable = variable;
        }
    }
}

/* A variable out of scope counts too, since the compiler may have merged two scopes' calls. */
static void find_local(struct kn_lookup *lookup, const struct kn_frame *frame, uintptr_t address,
                       struct kn_storage *storage)
{
    const struct kn_variables *variables = kn_variables_at(frame->pc);
    *storage = (struct kn_storage){
        .kind = KN_IN_LOCAL, .start = address, .end = address + 1, .frame = frame};
    bool has_all_views = true;
    EACH_VARIABLE (variable, variables) {
        struct kn_view view;
        if (!place(variable, frame, &view) || !holds(view, address))
            continue;
        /* A list of locations may also give a place that only holds a copy of the value. */
        const bool by_address = !variable->location.is_permanent && !variable->dimension_count;
        const bool is_named = is_alive(lookup, frame, variable, by_address);
        if (!is_named && !has_fixed_place(variable))
            continue;
        has_all_views &= add_view(storage, view, is_named ? variable : NULL);
        storage->start = KN_MIN(storage->start, view.start);
        storage->end = KN_MAX(storage->end, view.end);
    }
    if (!has_all_views)
        storage->view_count = 0;
    if (!take_in_overlapping(variables, storage) || !storage->variable)
        end_at_next_variable(variables, storage);
}

static void find_static(uintptr_t address, struct kn_storage *storage)
{
    const struct kn_symbol *symbol = kn_symbol_around(address);
    if (!symbol)
        return;
    *storage = (struct kn_storage){
        .kind = KN_IN_STATIC, .start = symbol->start, .end = symbol->end, .symbol = symbol->name};
    EACH_VARIABLE (variable, &symbol->variables) {
        const uintptr_t start = variable->location.offset;
        const struct kn_view view = {start, start + variable->type->size, variable->type};
        if (variable->role != KN_OWNS_MEMORY || !holds(view, address))
            continue;
        if (!add_view(storage, view, variable)) {
            storage->view_count = 0;
            return;
        }
    }
}

void kn_storage_find(struct kn_lookup *lookup, uintptr_t address, struct kn_storage *storage)
{
    *storage = (struct kn_storage){.kind = KN_IN_UNKNOWN};
    if (kn_heap_block_around(address, &storage->block)) {
        if (!lookup->is_hasty && !kn_heap_block_is_certain(&storage->block, address))
            return;
        storage->kind = KN_IN_HEAP;
        storage->start = storage->block.start;
        storage->end = storage->start + storage->block.size;
    } else if (kn_is_in_own_stack(address)) {
        const struct kn_frame *frame = kn_frame_around(frames_of(lookup), address);
        if (frame && !kn_frame_is_mpi(frame->pc))
            find_local(lookup, frame, address, storage);
    } else {
        find_static(address, storage);
    }
}

/* The program's innermost frames. Those further out are seldom worth their debug information. */
static int program_frames(struct kn_lookup *lookup, const struct kn_frame **found, int most)
{
    const struct kn_frames *frames = frames_of(lookup);
    int count = 0;
    for (int i = 0; i < frames->count && count < most; i++)
        if (count || !kn_frame_is_mpi(frames->items[i].pc))
            found[count++] = &frames->items[i];
    return count;
}

static const struct kn_declared *element_of(const struct kn_declared *type)
{
    return type->element ?: type;
}

static const struct kn_declared *target_of(const struct kn_variable *variable)
{
    return element_of(variable->target ?: variable->type);
}

/* Fails where optimisation has left no trace of it. */
static bool find_target(const struct kn_variable *variable, const struct kn_frame *frame,
                        uintptr_t *address)
{
    const bool is_alias = variable->role == KN_IS_ALIAS && !variable->target;
    return (is_alias ? kn_location_address : kn_location_word)(variable->location, frame, address);
}

/* What malloc() gives has no declared type, and programs keep one kind of number through a pointer
 * to another. But a datatype with mixed members and a struct's size is meant for that struct. */
static bool tells_type(const struct kn_variable *variable, struct kn_view view,
                       struct kn_elements elements)
{
    return variable->role == KN_IS_ALLOCATABLE ||
           (variable->target && view.type->kind == KN_IS_STRUCT && view.start == elements.address &&
            !elements.type->basic && (size_t)elements.type->extent == view.type->size);
}

void kn_storage_find_type(struct kn_lookup *lookup, struct kn_elements elements,
                          struct kn_storage *block)
{
    const struct kn_frame *frames[2];
    const int count = program_frames(lookup, frames, KN_LENGTH(frames));
    for (int i = 0; i < count; i++) {
        const struct kn_variables *variables = kn_variables_at(frames[i]->pc);
        EACH_VARIABLE (variable, variables) {
            struct kn_view view = {.end = block->end, .type = target_of(variable)};
            if (kn_variable_refers(variable) && find_target(variable, frames[i], &view.start) &&
                view.start >= block->start && view.start < block->end &&
                tells_type(variable, view, elements) &&
                is_alive(lookup, frames[i], variable, false))
                add_view(block, view, variable);
        }
    }
}

static bool is_seen_through(const struct kn_variable *variable, const struct kn_frame *frame,
                            struct kn_elements elements, const struct kn_storage *storage)
{
    struct kn_view view = {.end = storage->end, .type = target_of(variable)};
    /* A pointer to void or to bytes says nothing of what it points to. */
    if (!variable->is_in_scope || !kn_variable_refers(variable) || view.type->size <= 1)
        return false;
    const uintptr_t first = elements.address + (uintptr_t)elements.type->true_lb;
    const bool is_lost = !find_target(variable, frame, &view.start);
    if (is_lost)
        view.start = first;
    struct kn_disagreement unused;
    return view.start >= storage->start && view.start <= first &&
           kn_elements_agree(elements, view, &unused) &&
           (!is_lost || kn_statement_names(frame->pc, variable, false));
}

bool kn_storage_may_be_reused(struct kn_lookup *lookup, struct kn_elements elements,
                              const struct kn_storage *storage)
{
    const struct kn_frame *frames[16];
    const int count = program_frames(lookup, frames, KN_LENGTH(frames));
    /* A static array that no call names may be an allocator's pool, or a coroutine's stack. */
    bool is_named = storage->kind != KN_IN_STATIC;
    for (int i = 0; i < count; i++) {
        const struct kn_variables *variables = kn_variables_at(frames[i]->pc);
        if (i == 0 && !kn_variables_are_known(variables))
            return true;
        EACH_VARIABLE (variable, variables)
            if (is_seen_through(variable, frames[i], elements, storage))
                return true;
        is_named = is_named || kn_statement_names(frames[i]->pc, storage->variable, false);
    }
    return !is_named;
}

static void describe_variable(const struct kn_variable *variable, size_t bytes, char *text,
                              size_t size)
{
    char where[KN_SITE_BYTES] = "", length[32] = "";
    if (variable->file)
        snprintf(where, sizeof where, ", declared at %s:%d", variable->file, variable->line);
    if (bytes)
        snprintf(length, sizeof length, ", %zu byte%s", bytes, bytes == 1 ? "" : "s");
    snprintf(text, size, "'%.128s' (%.128s%s%s)", variable->name ?: "", variable->type->name,
             length, where);
}

static void describe_frame(const struct kn_storage *storage, char text[KN_DESCRIPTION_BYTES])
{
    struct kn_source source;
    kn_site_resolve(kn_site_of_frame(storage->frame->pc), &source);
    const int length = snprintf(text, KN_DESCRIPTION_BYTES, "%sthe stack frame of %.128s%s",
                                storage->variable ? "its place in " : "", source.function,
                                storage->variable ? ", into " : "");
    if (storage->variable)
        describe_variable(storage->variable, 0, text + length,
                          KN_DESCRIPTION_BYTES - (size_t)length);
}

void kn_storage_describe(const struct kn_storage *storage, char text[KN_DESCRIPTION_BYTES])
{
    const size_t bytes = storage->end - storage->start;
    char place_of_call[KN_PLACE_BYTES];
    if (storage->kind == KN_IN_FRAME) {
        describe_frame(storage, text);
    } else if (storage->variable) {
        const size_t own_bytes = storage->views->end - storage->views->start;
        describe_variable(storage->variable, storage->kind == KN_IN_HEAP ? 0 : own_bytes, text,
                          KN_DESCRIPTION_BYTES);
    } else if (storage->kind == KN_IN_STATIC) {
        snprintf(text, KN_DESCRIPTION_BYTES, "'%.256s' (static, %zu bytes)", storage->symbol,
                 bytes);
    } else {
        kn_heap_block_place(&storage->block, place_of_call);
        snprintf(text, KN_DESCRIPTION_BYTES, "a block of %zu bytes that was %s %s", bytes,
                 storage->block.is_freed ? "freed" : "allocated", place_of_call);
    }
}
