/* Ranking across hosts. Each agent ranks the processes of its own host; see control/binding.h. */
#pragma once

#include "plan/options.h"

/* Puts the hosts of one program's processes, which are items of one list, in their ranks' order. */
void kn_number_ranks(const struct kn_options *options, const struct kn_login **places,
                     size_t count);
