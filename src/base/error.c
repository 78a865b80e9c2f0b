#include "base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Each thread's latest description is on the heap, since a library that is loaded by dlopen() has
 * little room for thread-local data. */
static pthread_key_t key;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void create_key(void)
{
    pthread_key_create(&key, free);
}

static char *description(void)
{
    pthread_once(&once, create_key);
    return pthread_getspecific(key);
}

void kn_describe_fault(const char *format, ...)
{
    char text[MPI_MAX_ERROR_STRING], *kept = description();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!kept)
        pthread_setspecific(key, kept = malloc(sizeof text));
    if (kept)
        snprintf(kept, sizeof text, "%s", text);
}

const char *kn_fault(void)
{
    return description() ?: "";
}

void kn_forget_fault(void)
{
    char *kept = description();
    if (kept)
        *kept = '\0';
}

bool kn_decline(struct kn_reason *why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    return false;
}
