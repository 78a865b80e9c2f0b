/* The union of strided runs. Ranks may overlap, so their sizes alone cannot show that they leave no
 * gap.
 */
#pragma once

#include "datatype/places.h"

/* The bytes that any strided run has, in ascending order, as kn_data_of_strided_runs() gives them.
 * There is at least one strided run, and they lie close enough together for a bitmap. */
struct kn_data kn_coverage_of(const struct kn_strided_runs *strided_runs);
