/* What routes note of a target. */
#include "base/memory.h"
#include "fault/clone.h"
#include "rma/fault.h"

void kn_target_fail(struct kn_target *target, const char *text)
{
    if (target->has_failed || kn_win_notice_failure(target->win))
        return;
    target->has_failed = true;
    target->failure = kn_copy_string(text);
    target->win->has_failed_targets = true;
    /* The transport may have found the failure as a thread prepared to sleep. */
    kn_wake_threads();
    kn_endpoint_wake_poller(target->win->endpoint);
}

int kn_fail_for_target(const struct kn_target *target)
{
    return target->win->has_failed ? kn_fail_for_clone(target->win->comm)
                                   : kn_fail(MPI_ERR_PROC_ABORTED, "%s", target->failure);
}

int kn_target_report_failure(const struct kn_target *target)
{
    return kn_win_check(target->win) ?: kn_fail_for_target(target);
}

void kn_target_set_busy(struct kn_target *target, enum kn_busy reason, bool busy)
{
    unsigned reasons = busy ? target->busy_for | reason : target->busy_for & ~reason;
    if (!reasons != !target->busy_for)
        (busy ? kn_list_append : kn_list_remove)(&target->win->busy, &target->busy);
    target->busy_for = reasons;
}
