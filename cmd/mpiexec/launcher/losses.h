/* What it means for the job that agents are lost, or are told from outside to end. */
#pragma once

#include "launcher/state.h"

/* For struct kn_tree_owner. With fault tolerance the job goes on, and what still comes from those
 * agents is ignored. */
void kn_losses_on_lost(struct kn_tree *tree, uint32_t first, size_t count, const char *why);

void kn_losses_on_signalled(struct kn_launcher *launcher, const struct kn_control_message *report);
void kn_losses_on_leaving(struct kn_launcher *launcher, const struct kn_control_message *report);
