/* The progress thread's sleep. Until a timer or a network's descriptor needs watching, that is on a
 * futex, which costs no descriptor and reaches across network namespaces. */
#pragma once

#include "endpoint/endpoint.h"

/* Any thread may call these three. When the descriptor has those epoll events, the progress thread
 * is to poll that endpoint. Adding may fail. */
bool kn_progress_sleep_add(int fd, uint32_t events, const struct kn_endpoint *endpoint);
void kn_progress_sleep_remove(int fd);
/* After a timer is set. It holds for at least a second. */
void kn_progress_sleep_expect_descriptors(void);

/* From now on, each connection to that socket has endpoint 0 polled. */
void kn_progress_sleep_add_listener(int fd);

/* Returns the bits of the endpoints that are to be polled; none if the time ran out. */
uint64_t kn_progress_sleep(int64_t timeout);

/* Once a second. */
void kn_progress_sleep_tick(void);
