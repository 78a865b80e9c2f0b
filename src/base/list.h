/* Intrusive doubly linked lists. A zeroed list is empty. */
#pragma once

#include "base/compiler.h"

struct kn_link {
    struct kn_link *next, *previous;
};

struct kn_list {
    struct kn_link *first, *last;
};

/* The body may remove `link`, but no other. */
#define KN_LIST_FOR_EACH(link, list)                                                               \
    for (struct kn_link *link = (list)->first, *link##_next;                                       \
         link && (link##_next = link->next, true); link = link##_next)

KN_INLINE void kn_list_append(struct kn_list *list, struct kn_link *link)
{
    struct kn_link *last = list->last;
    link->next = NULL;
    link->previous = last;
    *(last ? &last->next : &list->first) = link;
    list->last = link;
}

KN_INLINE void kn_list_remove(struct kn_list *list, struct kn_link *link)
{
    struct kn_link *next = link->next, *previous = link->previous;
    *(previous ? &previous->next : &list->first) = next;
    *(next ? &next->previous : &list->last) = previous;
}
