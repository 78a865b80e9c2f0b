/* What routes note of a target. */
#include "base/memory.h"
#include "rma/window.h"

void kn_target_fail(struct kn_target *target, const char *text)
{
    if (target->failure)
        return;
    target->failure = kn_copy_string(text);
    target->win->has_failed_targets = true;
    /* The transport may have found the failure as a thread prepared to sleep. */
    kn_wake_threads();
    kn_endpoint_wake_poller(target->win->endpoint);
}

void kn_target_set_busy(struct kn_target *target, enum kn_busy reason, bool busy)
{
    unsigned reasons = busy ? target->busy_for | reason : target->busy_for & ~reason;
    if (!reasons != !target->busy_for)
        (busy ? kn_list_append : kn_list_remove)(&target->win->busy, &target->busy);
    target->busy_for = reasons;
}
