#include "tool/stuck/lines.h"

#include <string.h>

#include "base/memory.h"

void kn_lines_add(struct kn_lines *lines, const void *items, size_t count)
{
    lines->items = kn_reallocate(lines->items, lines->count + count, sizeof *lines->items);
    memcpy(lines->items + lines->count, items, count * sizeof *lines->items);
    lines->count += count;
}

static int compare(const void *left, const void *right)
{
    const struct kn_line *a = left, *b = right;
    int order = memcmp(&a->state, &b->state, sizeof a->state);
    return order ? order : (a->first > b->first) - (a->first < b->first);
}

static bool steps_by(const struct kn_line *line, int step)
{
    return line->first == line->last || line->peer_step == step;
}

static bool extend(struct kn_line *run, const struct kn_line *next)
{
    if (memcmp(&run->state, &next->state, sizeof run->state) != 0 || next->first != run->last + 1)
        return false;
    int step = next->peer != run->peer;
    if (next->peer != run->peer + step * (next->first - run->first) || !steps_by(run, step) ||
        !steps_by(next, step))
        return false;
    run->last = next->last;
    run->peer_step = step;
    run->seconds = KN_MIN(run->seconds, next->seconds);
    return true;
}

void kn_lines_merge(struct kn_lines *lines)
{
    qsort(lines->items, lines->count, sizeof *lines->items, compare);
    size_t kept = 0;
    for (size_t i = 0; i < lines->count; i++)
        if (!kept || !extend(&lines->items[kept - 1], &lines->items[i]))
            lines->items[kept++] = lines->items[i];
    lines->count = kept;
}
