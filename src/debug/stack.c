#include "debug/stack.h"

#include <sys/auxv.h>
#include <unwind.h>

struct walk {
    bool (*visit)(void *return_address, void *argument);
    void *argument;
};

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *argument)
{
    const struct walk *walk = argument;
    int was_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
    address += was_interrupted != 0;
    return address && walk->visit((void *)address, walk->argument) ? _URC_NO_REASON
                                                                   : _URC_END_OF_STACK;
}

void kn_stack_walk(bool (*visit)(void *return_address, void *argument), void *argument)
{
    _Unwind_Backtrace(step, &(struct walk){visit, argument});
}

bool kn_frame_is_entry(const void *return_address)
{
    /* Up to its call of the C library. */
    enum { ENTRY_BYTES = 64 };
    return (uintptr_t)return_address - getauxval(AT_ENTRY) < ENTRY_BYTES;
}

struct capture {
    void **addresses;
    int count, most;
};

static bool store(void *return_address, void *argument)
{
    struct capture *capture = argument;
    capture->addresses[capture->count++] = return_address;
    return capture->count < capture->most;
}

int kn_stack_capture(void **return_addresses, int most)
{
    struct capture capture = {.addresses = return_addresses, .most = most};
    if (most > 0)
        kn_stack_walk(store, &capture);
    return capture.count;
}
