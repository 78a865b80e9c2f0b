/* Telling a lost node or a cut cable from a peer that is only slow, busy or stopped. A peer's
 * kernel acknowledges whatever its process does, so silence is the lack of any acknowledgement. */
#pragma once

#include "base/compiler.h"

/* KOINE_SILENCE_TIME; 0 sets none. */
int64_t kn_tcp_silence_limit(void);

/* Has the kernel probe the connection while it is idle. */
void kn_tcp_enable_keepalive(int fd);

/* How long ago the other kernel was last heard. */
int64_t kn_tcp_quiet_time(int fd);

/* Whether probes or retransmissions have gone unanswered, and KOINE_SILENCE_TIME has passed. */
bool kn_tcp_is_silent(int fd);

/* Makes closing a silent connection reset it. The other direction may still work, and an orderly
 * end there would mean that this process has died. */
void kn_tcp_reset_on_close(int fd);

int64_t kn_tcp_silence_check_interval(void);
