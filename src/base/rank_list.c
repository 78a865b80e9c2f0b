#include "base/rank_list.h"

#include <stdio.h>

void kn_rank_list_add(struct kn_rank_list *list, int first, int last)
{
    if (list->count)
        first = KN_MAX(first, list->last + 1);
    if (first > last)
        return;
    const bool continues = list->count && first == list->last + 1;
    list->run_count += !continues;
    list->count += last - first + 1;
    list->last = last;
    if (list->run_count > KN_MOST_RUNS_SHOWN)
        return;
    if (!continues)
        list->runs[list->run_count - 1].first = first;
    list->runs[list->run_count - 1].last = last;
}

const char *kn_rank_list_text(struct kn_rank_list *list)
{
    char *end = list->text + sprintf(list->text, "rank%s ", list->count == 1 ? "" : "s");
    int hidden = list->count;
    for (int i = 0; i < KN_MIN(list->run_count, KN_MOST_RUNS_SHOWN); i++) {
        const int first = list->runs[i].first, last = list->runs[i].last;
        end += sprintf(end, "%s%d", i ? "," : "", first);
        if (last > first)
            end += sprintf(end, "-%d", last);
        hidden -= last - first + 1;
    }
    if (hidden)
        sprintf(end, " and %d more", hidden);
    return list->text;
}
