/* Zeroed memory that lasts until the command ends, unless it is taken while another pool is in use.
 * Running out of it is fatal. */
#pragma once

#include <stddef.h>
#include <stdio.h>

void *kn_pool_alloc(size_t count, size_t size);
char *kn_pool_text(const char *text, size_t length);
char *kn_pool_copy(const char *text);
__attribute__((format(printf, 1, 2))) char *kn_pool_format(const char *format, ...);

/* The rest of a stream of text. */
char *kn_pool_read(FILE *stream);

/* Returns `items`, or a larger copy, with room for one more item and a zeroed one after it. */
void *kn_pool_grow(void *items, size_t count, size_t size);

/* The new last item of an array that only this macro has grown. */
#define KN_APPEND(items, count)                                                                    \
    (*((items) = kn_pool_grow(items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++]))

/* For memory with a shorter life. A zeroed pool is empty. */
struct kn_pool {
    struct kn_pool_block *newest;
};

/* Takes from that pool from now on, or with NULL from the command's. Returns the previous one. */
struct kn_pool *kn_pool_use(struct kn_pool *pool);
char *kn_pool_copy_to(struct kn_pool *pool, const char *text);
void kn_pool_free(struct kn_pool *pool);

/* Frees the command's pool. */
void kn_pool_release(void);
