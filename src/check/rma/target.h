/* What a target finds in the accesses that its origins have told it of. */
#pragma once

#include "check/rma/message.h"

/* For those of an exposure epoch that `opening` began, as it ends. A put that has a conflict loses
 * its sum. */
void kn_review_active(const struct kn_checked_win *checked, const struct kn_opening *opening,
                      struct kn_heard *heard);

/* For those of the lock epochs between two fences. It reorders them. */
void kn_review_passive(const struct kn_checked_win *checked, struct kn_heard *heard);
