/* A queue of bytes, and the packing of numbers and strings into one. A zeroed queue is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/words.h"

struct kn_bytes {
    char *data; /* the first byte in the queue */
    size_t size;
    char *storage;
    size_t capacity;
};

/* Returns room for `size` bytes after the last. The caller adds what it wrote to bytes->size. */
char *kn_bytes_reserve(struct kn_bytes *bytes, size_t size);
void kn_bytes_append(struct kn_bytes *bytes, const void *data, size_t size);
void kn_bytes_consume(struct kn_bytes *bytes, size_t size);
void kn_bytes_free(struct kn_bytes *bytes);

void kn_bytes_put_number(struct kn_bytes *bytes, uint32_t number);
void kn_bytes_put_text(struct kn_bytes *bytes, const char *text); /* NULL travels as "" */
void kn_bytes_put_words(struct kn_bytes *bytes, struct kn_words words);

/* What is left to unpack. Running past the end is fatal. Strings are copied to the pool. */
struct kn_view {
    const char *data;
    size_t size;
};

uint32_t kn_view_take_number(struct kn_view *span);
char *kn_view_take_text(struct kn_view *span);
struct kn_words kn_view_take_words(struct kn_view *span);
