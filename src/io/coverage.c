#include "io/coverage.h"

#include "base/memory.h"

/* A bit stands for 1 << shift bytes: the most of which all the strided runs are made. */
struct bitmap {
    uintptr_t start;
    int shift;
    size_t length;
    uint64_t *words;
};

static struct bitmap bitmap_for(const struct kn_strided_runs *strided_runs)
{
    uintptr_t start = UINTPTR_MAX, end = 0, used_bits = 0;
    for (const struct kn_strided_run *s = strided_runs->items;
         s < strided_runs->items + strided_runs->count; s++) {
        start = KN_MIN(start, s->address);
        end = KN_MAX(end, s->address + (s->count - 1) * s->stride + s->size);
        used_bits |= (s->address - strided_runs->items->address) | s->size | s->stride;
    }
    int shift = __builtin_ctzl(used_bits);
    size_t length = (end - start) >> shift;
    return (struct bitmap){start, shift, length, kn_allocate(length / 64 + 1, sizeof(uint64_t))};
}

KN_INLINE void set_bits(uint64_t *words, size_t first, size_t count)
{
    size_t last = first + count - 1;
    uint64_t mask = UINT64_MAX << first % 64;
    for (size_t i = first / 64; i < last / 64; i++, mask = UINT64_MAX)
        words[i] |= mask;
    words[last / 64] |= mask & UINT64_MAX >> (63 - last % 64);
}

/* The first bit from `at` on that has that value, or the length. */
static size_t find_bit(const struct bitmap *map, size_t at, bool value)
{
    for (; at < map->length; at += 64 - at % 64) {
        uint64_t word = (value ? map->words[at / 64] : ~map->words[at / 64]) >> at % 64;
        if (word)
            return at + __builtin_ctzll(word);
    }
    return map->length;
}

struct kn_data kn_coverage_of(const struct kn_strided_runs *strided_runs)
{
    struct bitmap map = bitmap_for(strided_runs);
    for (const struct kn_strided_run *s = strided_runs->items;
         s < strided_runs->items + strided_runs->count; s++) {
        size_t first = (s->address - map.start) >> map.shift, step = s->stride >> map.shift;
        for (size_t left = s->count, bits = s->size >> map.shift; left--; first += step)
            set_bits(map.words, first, bits);
    }
    struct kn_strided_runs runs = {0};
    for (size_t first = 0, end; first < map.length; first = find_bit(&map, end, true)) {
        end = find_bit(&map, first, false);
        kn_strided_runs_add(&runs, (struct kn_strided_run){map.start + (first << map.shift), 0,
                                                           (end - first) << map.shift, 1});
    }
    struct kn_data places = kn_data_of_strided_runs(runs.items, runs.count);
    free(runs.items);
    free(map.words);
    return places;
}
