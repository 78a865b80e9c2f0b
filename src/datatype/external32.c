#include "datatype/external32.h"

#include "base/error.h"
#include "datatype/nesting.h"
#include "datatype/signature.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "external32 is the reverse byte order");

enum { BATCH_BYTES = 4096 };

/* A complex number is converted as two words. */
struct words {
    size_t per_scalar, native, external;
};

static struct words words_of(const struct kn_type *scalar)
{
    size_t n = scalar->family == KN_COMPLEX ? 2 : 1;
    return (struct words){n, scalar->size / n, scalar->external32_size / n};
}

#define REVERSE_ALL(bits)                                                                          \
    for (size_t i = 0; i < count; i++) {                                                           \
        uint##bits##_t word;                                                                       \
        memcpy(&word, from + i * from_step, sizeof word);                                          \
        word = __builtin_bswap##bits(word);                                                        \
        memcpy(to + i * to_step, &word, sizeof word);                                              \
    }

static void reverse(char *to, size_t to_step, const char *from, size_t from_step, size_t count,
                    size_t size)
{
    if (size == 1) {
        memcpy(to, from, count);
    } else if (size == 2) {
        REVERSE_ALL(16)
    } else if (size == 4) {
        REVERSE_ALL(32)
    } else if (size == 8) {
        REVERSE_ALL(64)
    } else {
        reverse(to, to_step, from + 8, from_step, count, 8);
        reverse(to + 8, to_step, from, from_step, count, 8);
    }
}

/* The byte that fills a word above its external size. */
static char extension(const struct kn_type *scalar, const char *word, size_t external)
{
    return (char)(scalar->format == KN_SIGNED && word[external - 1] & 0x80 ? -1 : 0);
}

static int check_fit(const struct kn_type *scalar, const char *word, struct words words)
{
    for (size_t i = words.external; i < words.native; i++) {
        if (word[i] == extension(scalar, word, words.external))
            continue;
        long long value = 0;
        memcpy(&value, word, words.native);
        return kn_fail(MPI_ERR_CONVERSION, "external32 has %zu bytes for %s, too few for %#llx",
                       words.external, kn_type_label(scalar), value);
    }
    return MPI_SUCCESS;
}

union batch {
    char bytes[BATCH_BYTES];
    long double extended[BATCH_BYTES / 16];
    kn_quad quads[BATCH_BYTES / 16];
};

static int encode(const struct kn_type *scalar, size_t count, const struct kn_data *from,
                  size_t offset, char *to)
{
    struct words words = words_of(scalar);
    union batch batch;
    count *= words.per_scalar;
    for (size_t done = 0, n; done < count; done += n) {
        n = KN_MIN(count - done, BATCH_BYTES / words.native);
        kn_data_read(from, offset + done * words.native, &batch, n * words.native);
        for (size_t i = 0; scalar->format == KN_LONG_DOUBLE && i < n; i++)
            // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a word is never empty.
            batch.quads[i] = (kn_quad)batch.extended[i];
        for (size_t i = 0; words.external < words.native && i < n; i++)
            KN_TRY(check_fit(scalar, batch.bytes + i * words.native, words));
        reverse(to + done * words.external, words.external, batch.bytes, words.native, n,
                words.external);
    }
    return MPI_SUCCESS;
}

static void decode(const struct kn_type *scalar, size_t count, const char *from,
                   const struct kn_data *to, size_t offset)
{
    struct words words = words_of(scalar);
    union batch batch;
    count *= words.per_scalar;
    for (size_t done = 0, n; done < count; done += n) {
        n = KN_MIN(count - done, BATCH_BYTES / words.native);
        reverse(batch.bytes, words.native, from + done * words.external, words.external, n,
                words.external);
        for (size_t i = 0; words.external < words.native && i < n; i++) {
            char *word = batch.bytes + i * words.native;
            memset(word + words.external, extension(scalar, word, words.external),
                   words.native - words.external);
        }
        for (size_t i = 0; scalar->format == KN_LONG_DOUBLE && i < n; i++) {
            long double value = (long double)batch.quads[i];
            batch.quads[i] = 0;
            batch.extended[i] = value;
        }
        kn_data_write(to, offset + done * words.native, &batch, n * words.native);
    }
}

struct conversion {
    bool encoding;
    struct kn_data data;
    size_t offset;
    char *packed;
    MPI_Count scalars_left;
};

static int convert(void *state, struct kn_type *scalar, MPI_Count count)
{
    struct conversion *work = state;
    count = KN_MIN(count, work->scalars_left);
    if (work->encoding)
        KN_TRY(encode(scalar, count, &work->data, work->offset, work->packed));
    else
        decode(scalar, count, work->packed, &work->data, work->offset);
    work->offset += count * scalar->size;
    work->packed += count * scalar->external32_size;
    work->scalars_left -= count;
    return MPI_SUCCESS;
}

int kn_external32_convert(bool encoding, const void *buffer, struct kn_type *type,
                          MPI_Count scalars, char *packed)
{
    if (!scalars)
        return MPI_SUCCESS;
    MPI_Count count = (scalars - 1) / type->scalars + 1;
    struct conversion work = {encoding, kn_data_of(buffer, count, type), 0, packed, scalars};
    struct kn_data data = work.data;
    /* Finding each scalar's place in a deep layout would take as long as packing all of it. */
    char *stream = data.type && kn_piece_is_deep(type->compiled.stream) ? malloc(data.bytes) : NULL;
    if (!stream)
        return kn_signature_walk(type, count, convert, &work);
    work.data = kn_data_bytes(stream, data.bytes);
    if (encoding)
        kn_data_gather(&data, 0, stream, data.bytes);
    int rc = kn_signature_walk(type, count, convert, &work);
    if (!encoding)
        kn_data_scatter(&data, 0, stream, work.offset);
    free(stream);
    return rc;
}
