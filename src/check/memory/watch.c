#include <stdio.h>

#include "check/memory/frames.h"
#include "check/memory/memory.h"

static KN_NOINLINE void watch_frame(struct kn_memory_watch *watch, uintptr_t address)
{
    struct kn_frames frames;
    kn_frames_capture(&frames);
    const struct kn_frame *frame = kn_frame_around(&frames, address);
    if (!frame)
        return;
    watch->kind = KN_WATCHES_FRAME;
    watch->frame = (struct kn_watched_frame){.thread = pthread_self(),
                                             .address = address,
                                             .cfa = frame->cfa,
                                             .top = frames.top,
                                             .pc = frame->pc,
                                             .return_address = frame->return_address};
}

void kn_memory_watch_begin(struct kn_memory_watch *watch, const void *address)
{
    watch->kind = KN_WATCHES_NOTHING;
    if (kn_heap_block_hold((uintptr_t)address, &watch->block))
        watch->kind = KN_WATCHES_BLOCK;
    else if (kn_is_in_own_stack((uintptr_t)address))
        watch_frame(watch, (uintptr_t)address);
}

void kn_memory_watch_end(struct kn_memory_watch *watch)
{
    if (watch->kind == KN_WATCHES_BLOCK)
        kn_heap_block_release(&watch->block);
    watch->kind = KN_WATCHES_NOTHING;
}

/* A frame keeps its address and its return address for as long as it lives. */
static KN_NOINLINE bool has_returned(const struct kn_watched_frame *watched)
{
    if (!pthread_equal(watched->thread, pthread_self()))
        return false;
    struct kn_frames frames;
    kn_frames_capture(&frames);
    if (!frames.count || frames.top != watched->top)
        return false;
    const struct kn_frame *frame = kn_frame_around(&frames, watched->address);
    return frame ? frame->cfa != watched->cfa || frame->return_address != watched->return_address
                 : watched->address < frames.items[0].sp;
}

bool kn_memory_is_gone(struct kn_memory_watch *watch, char how[KN_HOW_BYTES])
{
    if (watch->kind == KN_WATCHES_BLOCK) {
        kn_heap_block_update(&watch->block);
        if (!watch->block.is_freed)
            return false;
        char place[KN_PLACE_BYTES];
        kn_heap_block_place(&watch->block, place);
        snprintf(how, KN_HOW_BYTES, "was freed %s", place);
        return true;
    }
    if (watch->kind != KN_WATCHES_FRAME || !has_returned(&watch->frame))
        return false;
    struct kn_source source;
    kn_site_resolve(kn_site_of_frame(watch->frame.pc), &source);
    snprintf(how, KN_HOW_BYTES, "lay in the stack frame of %s, which returned", source.function);
    return true;
}
