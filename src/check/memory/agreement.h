/* Whether a datatype's scalars agree with the declared types of the memory that they lie in. */
#pragma once

#include "check/memory/declared.h"
#include "datatype/type.h"

/* `count` elements of `type`, whose displacements count from `address`. */
struct kn_elements {
    uintptr_t address;
    MPI_Count count;
    const struct kn_type *type;
};

/* Memory from `start` to `end` that is declared as one or more of `type`. */
struct kn_view {
    uintptr_t start, end;
    const struct kn_declared *type;
};

struct kn_disagreement {
    const struct kn_type *scalar;
    const struct kn_declared *declared;
    /* Where that is in the view, such as ".cells[2].mass". */
    char path[128];
    /* How far behind its start the datatype's scalar begins, modulo that scalar's size. */
    size_t shift;
};

/* What lies outside the view, or in padding, agrees. Of a long sequence only the start is compared.
 */
bool kn_elements_agree(struct kn_elements elements, struct kn_view view,
                       struct kn_disagreement *disagreement);
