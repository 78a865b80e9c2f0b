/* The names that ranks publish with MPI_Publish_name. */
#pragma once

#include "launcher/state.h"

/* Serves publish_name, lookup_name or unpublish_name, and returns the reply. */
const char *kn_names_serve(struct kn_launcher *launcher, const char *command,
                           struct kn_words fields);
