/* Choosing among the launch protocols. */
#pragma once

#include "wireup/launch_protocol.h"

int kn_launch_protocol_choose(const struct kn_launch_protocol **chosen);
