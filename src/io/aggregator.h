#pragma once

#include "io/exchange.h"

/* Serves the chunks of the aggregator with that number, and ends with kn_two_phase_role_done(). */
void kn_aggregator_start(struct kn_two_phase *two_phase, int number);
