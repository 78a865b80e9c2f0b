/* The file in the Chrome trace format, which rank 0 writes. A rank is a process in it. */
#pragma once

#include "tool/profile/record.h"

/* At the start, so that a wrong path costs no run. What the file holds stays until the end. */
int kn_timeline_open(const char *path);
bool kn_timeline_is_open(void);

/* `origin` is the earliest start of any profile. */
void kn_timeline_add(const struct kn_rank_profile *profile, const struct kn_timeline_span *spans,
                     size_t count, int64_t origin);
void kn_timeline_close(void);
