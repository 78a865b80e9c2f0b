/* What a batch system's launcher calls each host of the job: an index, a name, or the number of a
 * component of a heterogeneous Slurm job. A zeroed table is empty. */
#pragma once

#include "common/table.h"

struct kn_nodes {
    struct kn_table by_name, by_short_name;
};

/* A host keeps the first node that it is given. */
void kn_nodes_add(struct kn_nodes *nodes, const char *host, const char *node);

/* NULL if there is none. Letter case makes no difference, nor a domain that only one name has. */
const char *kn_nodes_find(const struct kn_nodes *nodes, const char *host);
