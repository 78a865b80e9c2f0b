/* MPICH's predefined handles. */
#include "abi/dialect.h"

#define INWARD(kind, cores, users) [kind][KN_SLOT(users)] = {users, cores},
const struct kn_predefined kn_predefined_in[KN_SESSION + 1][256] = {KN_HANDLES(INWARD)};

uint32_t kn_predefined_out(uintptr_t handle)
{
#define OUTWARD(kind, cores, users) [cores] = users,
    static const uint32_t handles[] = {KN_HANDLES(OUTWARD)};
    return handle < KN_LENGTH(handles) ? handles[handle] : 0;
}
