#include "transport/probe_result.h"

const char *kn_outcome_name(enum kn_outcome outcome)
{
    static const char *const names[] = {
        [KN_OUTCOME_OPEN] = "open",
        [KN_OUTCOME_NOT_NEEDED] = "not-needed",
        [KN_OUTCOME_LEFT_OUT] = "left-out",
        [KN_OUTCOME_NO_HARDWARE] = "no-hardware",
        [KN_OUTCOME_PORT_DOWN] = "port-down",
        [KN_OUTCOME_NO_LIBRARY] = "no-library",
        [KN_OUTCOME_LOCKED_MEMORY] = "locked-memory",
        [KN_OUTCOME_RULED_OUT] = "ruled-out",
        [KN_OUTCOME_FAILED] = "failed",
    };
    return names[outcome];
}

bool kn_probe_decline(struct kn_probe_result *result, enum kn_outcome outcome, const char *remedy)
{
    result->outcome = outcome;
    return kn_decline(&result->remedy, "%s", remedy);
}
