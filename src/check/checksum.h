#pragma once

#include "datatype/data.h"

/* Of host data. Any change within one word changes it. */
uint64_t kn_checksum_of(const struct kn_data *data);
