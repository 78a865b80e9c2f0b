/* Decoding the agents' reports, and passing each to the file that acts on it. */
#pragma once

#include "launcher/state.h"

/* `line` is part of a report from that agent. */
void kn_reports_read_line(struct kn_tree *tree, uint32_t agent, struct kn_view line);
