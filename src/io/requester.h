#pragma once

#include "io/exchange.h"

/* Exchanges this rank's data with the aggregators, and ends with kn_two_phase_role_done(). */
void kn_requester_start(struct kn_two_phase *two_phase);
