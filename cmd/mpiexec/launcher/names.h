/* The names that ranks publish with MPI_Publish_name. */
#pragma once

#include "launcher/state.h"

/* Serves publish_name, lookup_name or unpublish_name, and returns the reply. */
const char *kn_names_serve(struct kn_launcher *launcher, const struct kn_control_message *request,
                           struct kn_words fields);

/* Unpublishes the names of a rank that has died, so that its replacement can publish them. */
void kn_names_withdraw(struct kn_launcher *launcher, uint32_t world, uint32_t rank);
