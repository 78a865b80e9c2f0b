/* The Python frames of a thread, read from the memory of CPython 3.6 to 3.14. Nothing here takes
 * the GIL or changes an object. Under any other interpreter a thread has no frames. */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

/* The texts are UTF-8. One that is too long loses its beginning. */
struct kn_python_frame {
    char file[384], function[96];
    int line;
};

/* Looks for an interpreter in this process, and says whether there is one. Until it has found one,
 * the functions below see no frames. It is not async-signal-safe. */
bool kn_python_find(void);

/* The calling thread's innermost frame that belongs neither to the import machinery nor to the
 * package of `module`, which is the path of an extension module such as mpi4py's. If all frames do,
 * it is the innermost. Returns false if there is none. It makes no system call. */
bool kn_python_caller(const char *module, struct kn_python_frame *frame);

/* Visits the frames of any thread, innermost first, until `visit` returns false. It is
 * async-signal-safe and needs 2 KiB of stack. It reads through the kernel, so it survives damaged
 * memory, and a thread that runs meanwhile, whose frames may then be wrong. */
typedef bool kn_python_visitor(const struct kn_python_frame *frame, void *context);
void kn_python_walk(pthread_t thread, kn_python_visitor *visit, void *context);

/* Whether the code at that address is the interpreter's; and whether it is the function that runs
 * Python frames. Both are async-signal-safe. */
bool kn_python_is_interpreter(uintptr_t address);
bool kn_python_runs_frames(uintptr_t address);
