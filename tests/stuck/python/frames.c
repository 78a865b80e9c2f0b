/* The reader of Python frames, for ctypes. Each frame is a line "file:line:function". */
#include <stdio.h>

#include "debug/python.h"

const char *frames_of(pthread_t thread);
const char *caller_outside(const char *module);

static char text[1 << 16];

static bool print(const struct kn_python_frame *frame, void *out)
{
    return fprintf(out, "%s:%d:%s\n", frame->file, frame->line, frame->function) > 0;
}

const char *frames_of(pthread_t thread)
{
    *text = '\0';
    FILE *out = fmemopen(text, sizeof text, "w");
    if (kn_python_find())
        kn_python_walk(thread, print, out);
    fclose(out);
    return text;
}

const char *caller_outside(const char *module)
{
    struct kn_python_frame frame;
    if (!kn_python_find() || !kn_python_caller(module, &frame))
        return "";
    FILE *out = fmemopen(text, sizeof text, "w");
    print(&frame, out);
    fclose(out);
    return text;
}
