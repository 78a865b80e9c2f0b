/* The union of stripes. Ranks may overlap, so their sizes alone cannot show that they leave no gap.
 */
#pragma once

#include "datatype/places.h"

/* The bytes that any stripe has, in ascending order, as kn_data_of_strided_runs() gives them. There
 * is at least one stripe, and they lie close enough together for a bitmap. */
struct kn_data kn_coverage_of(const struct kn_strided_runs *stripes);
