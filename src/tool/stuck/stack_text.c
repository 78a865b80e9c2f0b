#include "tool/stuck/stack_text.h"

#include <dlfcn.h>
#include <string.h>

#include "debug/site.h"

static bool is_in_libc(void *frame)
{
    return kn_site_is_in_libc(kn_site_of_frame(frame));
}

/* How many frames are left without those that start the thread. */
static int without_start(const struct kn_stack *stack)
{
    int depth = stack->depth - stack->is_whole;
    while (stack->is_whole && depth > 1 && is_in_libc(stack->frames[depth - 1]))
        depth--;
    return depth;
}

/* How many frames the innermost Python frame has called. */
static int inside_script(const struct kn_stack *stack, int depth)
{
    for (int i = 0; i < depth; i++)
        if (kn_python_runs_frames((uintptr_t)stack->frames[i]))
            return i;
    for (int i = 0; i < depth; i++)
        if (kn_python_is_interpreter((uintptr_t)stack->frames[i]))
            return i;
    return depth;
}

static const char *exported_name(void *frame)
{
    Dl_info place;
    return dladdr((char *)frame - 1, &place) ? place.dli_sname : NULL;
}

/* Passes a run of MPI's frames, and returns the name of its entry point. */
static const char *pass_mpi(const struct kn_stack *stack, int *depth)
{
    const char *call = NULL;
    for (; *depth && kn_frame_is_mpi(stack->frames[*depth - 1]); --*depth)
        call = call ?: strstr(exported_name(stack->frames[*depth - 1]) ?: "", "MPI_");
    return call ?: "MPI";
}

static void print_native(FILE *out, const struct kn_stack *stack, int depth, const char *call,
                         bool has_script)
{
    int libc_frames = 0;
    while (libc_frames < depth && is_in_libc(stack->frames[libc_frames]))
        libc_frames++;
    while (depth > libc_frames) {
        void *frame = stack->frames[depth - 1];
        if (!kn_frame_is_mpi(frame)) {
            if (!has_script || !kn_python_is_interpreter((uintptr_t)frame))
                fprintf(out, "%s\n", kn_site_of_frame(frame));
            depth--;
            continue;
        }
        const char *name = pass_mpi(stack, &depth);
        depth = depth <= libc_frames ? 0 : depth;
        fprintf(out, "%s\n", call && !depth ? call : name);
    }
    /* Threads in one function of the C library belong together, wherever they are within it. */
    if (depth)
        fprintf(out, "%s\n",
                exported_name(stack->frames[depth - 1])
                    ?: kn_site_of_frame(stack->frames[depth - 1]));
}

void kn_stack_print_sites(FILE *out, const struct kn_stack *stack,
                          const struct kn_script_stack *script, const char *call)
{
    if (script->depth ? script->depth == KN_MOST_SCRIPT_FRAMES : !stack->is_whole)
        fputs(KN_UNKNOWN_FRAMES "\n", out);
    for (int i = script->depth; i--;) {
        const struct kn_python_frame *frame = &script->frames[i];
        fprintf(out, "%s\n", kn_site_of_script(frame->file, frame->line, frame->function));
    }
    const int depth = without_start(stack);
    print_native(out, stack, script->depth ? inside_script(stack, depth) : depth, call,
                 script->depth);
}
