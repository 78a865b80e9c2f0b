#include "check/memory/frames.h"

#include <pthread.h>
#include <unwind.h>

#include "base/memory_tools.h"

static const int preserved[] = {KN_PRESERVED_REGISTERS};

struct walk {
    struct kn_frames *frames;
    /* It is complete once its caller has been seen. */
    struct kn_frame last;
};

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    struct kn_frames *frames = walk->frames;
    int was_interrupted = 0;
    void *pc = (void *)_Unwind_GetIPInfo(context, &was_interrupted);
    /* The unwinder calls this frame's stack pointer its callee's address. */
    const uintptr_t sp = _Unwind_GetCFA(context);
    if (!pc || was_interrupted || sp < walk->last.sp)
        return _URC_END_OF_STACK;
    frames->top = sp;
    if (walk->last.pc && frames->count < KN_MOST_FRAMES) {
        walk->last.cfa = sp;
        walk->last.return_address = pc;
        frames->items[frames->count++] = walk->last;
    }
    walk->last.pc = pc;
    walk->last.sp = sp;
    for (size_t i = 0; i < KN_LENGTH(preserved); i++)
        walk->last.registers[i] = _Unwind_GetGR(context, preserved[i]);
    kn_tools_mark_defined(walk->last.registers, sizeof walk->last.registers);
    return _URC_NO_REASON;
}

void kn_frames_capture(struct kn_frames *frames)
{
    frames->count = 0;
    frames->top = 0;
    _Unwind_Backtrace(step, &(struct walk){.frames = frames});
}

bool kn_is_in_own_stack(uintptr_t address)
{
    static _Thread_local struct {
        bool is_known;
        void *start;
        size_t size;
    } stack;
    pthread_attr_t attributes;
    if (!stack.is_known && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &stack.start, &stack.size);
        pthread_attr_destroy(&attributes);
    }
    stack.is_known = true;
    return address - (uintptr_t)stack.start < stack.size;
}

const struct kn_frame *kn_frame_around(const struct kn_frames *frames, uintptr_t address)
{
    for (const struct kn_frame *frame = frames->items; frame < frames->items + frames->count;
         frame++)
        if (frame->sp <= address && address < frame->cfa)
            return frame;
    return NULL;
}

bool kn_frame_register(const struct kn_frame *frame, int number, uintptr_t *value)
{
    *value = frame->sp;
    for (size_t i = 0; i < KN_LENGTH(preserved); i++) {
        if (preserved[i] == number) {
            *value = frame->registers[i];
            return true;
        }
    }
    return number == KN_STACK_POINTER;
}
