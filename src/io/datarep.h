/* Data representations: how scalars are stored in a file. */
#pragma once

#include "datatype/data.h"

struct kn_datarep;

const struct kn_datarep *kn_datarep_native(void);
/* The standard's names may be in any letter case, unless the user has registered that spelling. */
int kn_datarep_find(const char *name, const struct kn_datarep **datarep);
const char *kn_datarep_name(const struct kn_datarep *datarep);

/* The committed type as it lies in a file, which the caller releases. */
int kn_datarep_store_type(const struct kn_datarep *datarep, struct kn_type *type,
                          struct kn_type **stored);

/* Whether data that goes that way needs kn_datarep_convert(). */
bool kn_datarep_converts(const struct kn_datarep *datarep, bool writing);

/* Whether that conversion is the user's code. */
bool kn_datarep_has_user_function(const struct kn_datarep *datarep, bool writing);

/* Converts the first `scalars` scalars of a user's buffer to or from `packed`, where they lie as
 * `stored` says but with no gaps. The user's function needs endpoint 0's lock, which it gives up
 * meanwhile. The library's own conversion needs no lock, and cannot fail when reading. */
int kn_datarep_convert(const struct kn_datarep *datarep, bool writing, void *buffer,
                       struct kn_type *type, const struct kn_type *stored, MPI_Count scalars,
                       char *packed);
