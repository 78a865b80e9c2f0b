/*
 * Waiting for the work that ranks have left running in the background, such as a compressor.
 *
 * It is waited for if the agent's exit would harm it: it holds a rank's output, or it is in a batch
 * job, which kills what outlives it. A monitor or a server would never end, so work that has been
 * idle for 30 s is named and waited for no longer.
 */
#pragma once

#include <stdbool.h>

/* Asked, again and again, once no rank runs. */
bool kn_background_is_awaited(void);

void kn_background_reaped(void);
