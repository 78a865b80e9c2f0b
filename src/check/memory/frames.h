/* The frames of the calling thread, with the registers that locate their variables. */
#pragma once

#include "base/compiler.h"

/* Registers have DWARF's numbers. Only those that a call preserves are known. */
#if defined(__x86_64__)
#define KN_PRESERVED_REGISTERS 3, 6, 12, 13, 14, 15
enum { KN_STACK_POINTER = 7 };
#elif defined(__aarch64__)
#define KN_PRESERVED_REGISTERS 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
enum { KN_STACK_POINTER = 31 };
#else
#define KN_PRESERVED_REGISTERS
enum { KN_STACK_POINTER = -1 };
#endif

struct kn_frame {
    /* Where its present call returns to, and where it will return to itself. */
    void *pc, *return_address;
    /* It lies between its stack pointer and its canonical frame address. */
    uintptr_t sp, cfa;
    uintptr_t registers[KN_LENGTH(((int[]){KN_PRESERVED_REGISTERS}))];
};

enum { KN_MOST_FRAMES = 64 };

/* Innermost first. They end at a signal's frame, or where the compiler left no tables. */
struct kn_frames {
    int count;
    /* The top of the outermost, even if there are more than fit. It tells coroutines apart. */
    uintptr_t top;
    struct kn_frame items[KN_MOST_FRAMES];
};

void kn_frames_capture(struct kn_frames *frames);

/* Whether the address is in the calling thread's stack, in use or not. It is quick. */
bool kn_is_in_own_stack(uintptr_t address);

/* The frame that holds the address, or NULL. */
const struct kn_frame *kn_frame_around(const struct kn_frames *frames, uintptr_t address);

bool kn_frame_register(const struct kn_frame *frame, int number, uintptr_t *value);
