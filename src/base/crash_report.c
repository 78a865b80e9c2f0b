#include "base/crash_report.h"

#include <stdio.h>

static void end_run(struct kn_rank_list *list)
{
    char *end = list->runs + list->length;
    const size_t room = sizeof list->runs - list->length;
    const char *comma = list->length ? "," : "";
    if (room < sizeof ",2147483647-2147483647")
        list->hidden += list->last - list->first + 1;
    else if (list->first == list->last)
        list->length += (size_t)snprintf(end, room, "%s%d", comma, list->first);
    else
        list->length += (size_t)snprintf(end, room, "%s%d-%d", comma, list->first, list->last);
}

void kn_rank_list_add(struct kn_rank_list *list, int rank)
{
    if (list->count && rank == list->last)
        return;
    const bool continues = list->count && rank == list->last + 1;
    if (list->count && !continues)
        end_run(list);
    if (!continues)
        list->first = rank;
    list->last = rank;
    list->count++;
}

const char *kn_rank_list_text(struct kn_rank_list *list)
{
    end_run(list);
    const int length = snprintf(list->text, sizeof list->text, "rank%s %s",
                                list->count == 1 ? "" : "s", list->runs);
    if (list->hidden)
        snprintf(list->text + length, sizeof list->text - length, " and %d more", list->hidden);
    return list->text;
}
