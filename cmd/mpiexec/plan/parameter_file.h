/* Open MPI's files of parameters, as -tune and -am name them. */
#pragma once

#include "plan/flag_list.h"

/* Reads those that `sources` names, the one that counts for most last. */
void kn_parameter_files_read(struct kn_flag_list *list, const struct kn_flag_sources *sources);
