/* Text such as "ranks 0-3,8", of bounded length. Nothing here allocates. */
#pragma once

#include "base/compiler.h"

enum { KN_MOST_RUNS_SHOWN = 8 };

/* Zeroed, it is empty. */
struct kn_rank_list {
    int count, run_count;
    struct {
        int first, last;
    } runs[KN_MOST_RUNS_SHOWN];
    int last;
    char text[sizeof ",2147483647-2147483647" * (KN_MOST_RUNS_SHOWN + 2)];
};

/* In the order of `first`. A rank counts once, however often it is added. */
void kn_rank_list_add(struct kn_rank_list *list, int first, int last);

const char *kn_rank_list_text(struct kn_rank_list *list);
