#include "common/pool.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/die.h"

struct kn_pool_block {
    struct kn_pool_block *previous;
    max_align_t data[];
};

static struct kn_pool of_command, *in_use = &of_command;

void *kn_pool_alloc(size_t count, size_t size)
{
    struct kn_pool_block *block = kn_allocate(1, sizeof *block + count * size);
    block->previous = in_use->newest;
    in_use->newest = block;
    return block->data;
}

char *kn_pool_text(const char *text, size_t length)
{
    return memcpy(kn_pool_alloc(length + 1, 1), text, length);
}

char *kn_pool_copy(const char *text)
{
    return kn_pool_text(text, strlen(text));
}

char *kn_pool_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        kn_die("out of memory");
    char *copy = kn_pool_text(text, (size_t)length);
    free(text);
    return copy;
}

char *kn_pool_read(FILE *stream)
{
    char *text = NULL;
    bool has_text = getdelim(&text, &(size_t){0}, '\0', stream) > 0;
    char *copy = kn_pool_copy(has_text ? text : "");
    free(text);
    return copy;
}

void *kn_pool_grow(void *items, size_t count, size_t size)
{
    /* Arrays double, so one is full exactly when its count is zero or a power of two. */
    if (count & (count - 1))
        return items;
    void *larger = kn_pool_alloc(2 * count + 2, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

struct kn_pool *kn_pool_use(struct kn_pool *pool)
{
    struct kn_pool *previous = in_use;
    in_use = pool ? pool : &of_command;
    return previous;
}

char *kn_pool_copy_to(struct kn_pool *pool, const char *text)
{
    struct kn_pool *previous = kn_pool_use(pool);
    char *copy = kn_pool_copy(text);
    kn_pool_use(previous);
    return copy;
}

void kn_pool_free(struct kn_pool *pool)
{
    while (pool->newest) {
        struct kn_pool_block *previous = pool->newest->previous;
        free(pool->newest);
        pool->newest = previous;
    }
}

void kn_pool_release(void)
{
    kn_pool_free(&of_command);
}
