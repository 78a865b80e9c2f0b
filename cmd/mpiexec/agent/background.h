/*
 * The work that ranks have left running in the background, such as a compressor.
 *
 * It is waited for while it holds a rank's output, or where the agent's exit would kill it, as by
 * ending a step. A monitor or a server would never end, so the wait for idle work has a limit.
 */
#pragma once

#include <stdbool.h>

/* Asked, again and again, once no rank runs. */
bool kn_background_is_awaited(bool only_output);

/* Ends the wait, and says so with that reason if there was something to wait for. */
void kn_background_give_up(const char *reason);

void kn_background_reaped(void);

/* Before the agent exits: lets work that still holds a rank's output go on writing to it. */
void kn_background_leave(void);
