/* What objects are called. */
#pragma once

#include "object/object.h"

/* Such as "communicator", and "MPI_COMM_NULL". */
const char *kn_kind_noun(enum kn_kind kind);
const char *kn_kind_null_name(enum kn_kind kind);
