/* Stream sockets for start-up, where waiting is all there is to do. A deadline is a time of
 * kn_running_time(). A call that fails sets errno: ETIMEDOUT at the deadline, ECONNRESET at end of
 * file. Descriptors close on exec, and no call raises SIGPIPE. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define KN_NEVER INT64_MAX

/* The clock for limits on waiting. It is kn_now() less the time for which this process was stopped,
 * as by scontrol suspend, Ctrl-Z or a debugger. A process is not told that it was stopped, so a gap
 * between two readings counts as at most one and a half seconds: whoever waits reads it every
 * second. */
int64_t kn_running_time(void);

bool kn_stream_wait(int fd, short events, int64_t deadline);
bool kn_stream_write(int fd, const void *from, size_t bytes, int64_t deadline);
bool kn_stream_read(int fd, void *to, size_t bytes, int64_t deadline);
/* Reads at least one byte, or returns -1. */
ssize_t kn_stream_read_some(int fd, void *to, size_t room, int64_t deadline);
bool kn_stream_has_ended(int fd);

/* Connects by TCP, giving each of the host's addresses that long; or declines and returns -1,
 * with ECONNREFUSED if any of them refused. */
int kn_stream_connect(const char *host, const char *port, int64_t timeout, struct kn_reason *why);
/* Whether its kernel accepts or refuses such a connection. Port 0 always refuses. */
bool kn_stream_host_answers(const char *host, const char *port, int64_t timeout);

/* Waits briefly until standard output and error are read. Launchers drop what they have not read
 * when they end a job, and that may say why it ends. */
void kn_let_launcher_read(void);
