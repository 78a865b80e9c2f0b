/* Opening endpoints, and spreading communicators over them. */
#pragma once

#include "endpoint/endpoint.h"

/* Reads the setting and opens endpoint 0, once the node's shared memory is open. */
int kn_endpoints_start(void);

/* Whether several of the application's threads may call at once. */
extern atomic_bool kn_threaded;

/* The index of the endpoint that a new communicator should have: the one with the fewest. */
int kn_endpoint_choose(void);

/* Opens it if it is new, and counts a communicator on it. */
struct kn_endpoint *kn_endpoint_retain(int index);
void kn_endpoint_release(const struct kn_endpoint *endpoint);
