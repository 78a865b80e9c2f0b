/* The node's free list, when rank 1 holds its lock and has half changed it. */
#include "node/extents.h"

#include "check.h"
#include "node/life.h"
#include "wireup/wireup.h"

struct kn_job kn_job;
static bool holder_has_died;

bool kn_life_has_ended(int local_rank)
{
    return local_rank == 1 && holder_has_died;
}

int main(void)
{
    static struct kn_extents extents = {
        .end = 100, .holder = 2, .count = 2, .gaps = {{10, 10}, {10, 10}}};
    CHECK_EQUAL(kn_extents_take(&extents, 10), 100);
    holder_has_died = true;
    CHECK_EQUAL(kn_extents_take(&extents, 10), 110);
    kn_extents_give(&extents, 100, 10);
    CHECK_EQUAL(kn_extents_take(&extents, 10), 100);
    CHECK_EQUAL(kn_extents_take(&extents, 10), 120);
    return 0;
}
