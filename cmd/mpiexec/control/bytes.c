#include "control/bytes.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/die.h"
#include "common/pool.h"

char *kn_bytes_reserve(struct kn_bytes *bytes, size_t size)
{
    if (bytes->storage &&
        (size_t)(bytes->data - bytes->storage) + bytes->size + size <= bytes->capacity)
        return bytes->data + bytes->size;
    size_t capacity = 2 * bytes->size + size + 256;
    char *storage = kn_reallocate(NULL, capacity, 1);
    if (bytes->size)
        memcpy(storage, bytes->data, bytes->size);
    free(bytes->storage);
    bytes->data = bytes->storage = storage;
    bytes->capacity = capacity;
    return storage + bytes->size;
}

void kn_bytes_append(struct kn_bytes *bytes, const void *data, size_t size)
{
    if (!size)
        return;
    memcpy(kn_bytes_reserve(bytes, size), data, size);
    bytes->size += size;
}

void kn_bytes_consume(struct kn_bytes *bytes, size_t size)
{
    bytes->size -= size;
    bytes->data = bytes->size ? bytes->data + size : bytes->storage;
}

void kn_bytes_free(struct kn_bytes *bytes)
{
    free(bytes->storage);
    *bytes = (struct kn_bytes){0};
}

void kn_bytes_put_number(struct kn_bytes *bytes, uint32_t number)
{
    uint32_t wire = htole32(number);
    kn_bytes_append(bytes, &wire, sizeof wire);
}

void kn_bytes_put_text(struct kn_bytes *bytes, const char *text)
{
    size_t length = text ? strlen(text) : 0;
    kn_bytes_put_number(bytes, (uint32_t)length);
    kn_bytes_append(bytes, text, length);
}

void kn_bytes_put_words(struct kn_bytes *bytes, struct kn_words words)
{
    kn_bytes_put_number(bytes, (uint32_t)words.count);
    for (size_t i = 0; i < words.count; i++)
        kn_bytes_put_text(bytes, words.items[i]);
}

static const char *take(struct kn_view *span, size_t size)
{
    if (size > span->size)
        kn_die("a control message is cut short; every host needs the same version of Koine");
    span->data += size;
    span->size -= size;
    return span->data - size;
}

uint32_t kn_view_take_number(struct kn_view *span)
{
    uint32_t wire;
    memcpy(&wire, take(span, sizeof wire), sizeof wire);
    return le32toh(wire);
}

char *kn_view_take_text(struct kn_view *span)
{
    size_t length = kn_view_take_number(span);
    return kn_pool_text(take(span, length), length);
}

struct kn_words kn_view_take_words(struct kn_view *span)
{
    struct kn_words words = {0};
    for (uint32_t count = kn_view_take_number(span); count; count--)
        kn_words_add(&words, kn_view_take_text(span));
    return words;
}
