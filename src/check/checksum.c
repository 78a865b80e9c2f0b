#include "check/checksum.h"

#include "base/hash.h"
#include "base/memory_tools.h"

/* Every processor has vectors of two words, and can work on four of them at once. */
typedef uint64_t pair __attribute__((vector_size(16)));

struct lanes {
    pair a, b, c, d;
};

enum { CHUNK = 8 << 10, BLOCK = sizeof(struct lanes) };

/* Each step can be undone, so no one change is lost. Without either shift, changes of sign would
 * often cancel. */
KN_INLINE pair add_pair(pair sum, const char *bytes)
{
    pair words;
    memcpy(&words, bytes, sizeof words);
    sum += words;
    sum ^= sum >> 29;
    return sum + (sum << 11);
}

static struct lanes add_blocks(struct lanes sums, const char *bytes, size_t count)
{
    for (; count--; bytes += BLOCK)
        sums = (struct lanes){add_pair(sums.a, bytes), add_pair(sums.b, bytes + 16),
                              add_pair(sums.c, bytes + 32), add_pair(sums.d, bytes + 48)};
    return sums;
}

uint64_t kn_checksum_of(const struct kn_data *data)
{
    const size_t in_place = data->type ? 0 : data->bytes / BLOCK;
    struct lanes sums = add_blocks((struct lanes){0}, data->base, in_place);
    for (size_t done = in_place * BLOCK; done < data->bytes; done += CHUNK) {
        char chunk[CHUNK];
        const size_t bytes = KN_MIN(CHUNK, data->bytes - done), padded = KN_ROUND_UP(bytes, BLOCK);
        kn_data_read(data, done, chunk, bytes);
        memset(chunk + bytes, 0, padded - bytes);
        sums = add_blocks(sums, chunk, padded / BLOCK);
    }
    uint64_t words[BLOCK / sizeof(uint64_t)], checksum = 0;
    memcpy(words, &sums, sizeof words);
    for (size_t i = 0; i < KN_LENGTH(words); i++)
        checksum = kn_hash_number(checksum, words[i]);
    /* The program may send bytes that it has not set. */
    kn_tools_mark_defined(&checksum, sizeof checksum);
    return checksum;
}
