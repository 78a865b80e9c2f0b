/* A datatype's signature: its scalars in order, without their places. */
#pragma once

#include "datatype/type.h"

/* Is given `count` scalars of one predefined type. Any result but MPI_SUCCESS ends the walk. */
typedef int kn_scalar_visitor(void *state, struct kn_type *scalar, MPI_Count count);

int kn_signature_walk(struct kn_type *type, MPI_Count count, kn_scalar_visitor *visit, void *state);

/* Ways to measure the start of a stream of elements. */
enum kn_stream_unit { KN_IN_BYTES, KN_IN_SCALARS };

/* Converts between them, counting whole scalars only. What is left over stays in `*amount`. */
MPI_Count kn_signature_convert(const struct kn_type *type, MPI_Count *amount,
                               enum kn_stream_unit from, enum kn_stream_unit to);
