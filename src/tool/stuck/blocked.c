#include "tool/stuck/blocked.h"

#include <time.h>

#include "base/clock.h"
#include "p2p/progress.h"
#include "p2p/watch.h"
#include "transport/choice.h"
#include "wireup/pmi/supervisor.h"

#define LONG_WAIT (3 * KN_SECOND)

/* More of a CPU than this shows that another thread works. */
enum { IDLE_PERCENT = 2 };

static void set_blocked(bool is_blocked)
{
    static bool was_blocked;
    if (is_blocked != was_blocked)
        kn_supervisor_note_blocked(is_blocked);
    was_blocked = is_blocked;
}

static bool has_only_long_waits(int64_t now)
{
    KN_LIST_FOR_EACH (link, &kn_waits)
        if (now - KN_CONTAINER(link, struct kn_wait, link)->since < LONG_WAIT)
            return false;
    return kn_waits.first && kn_pollers_follow_peers() && !kn_meets_other_jobs;
}

void kn_blocked_look(void)
{
    static int64_t last_look, cpu_before;
    int64_t now = kn_now();
    if (now - last_look < KN_SECOND / 2 || !has_only_long_waits(now))
        return;
    int64_t cpu = clock() * (KN_SECOND / CLOCKS_PER_SEC);
    set_blocked(cpu - cpu_before < (now - last_look) / 100 * IDLE_PERCENT);
    last_look = now;
    cpu_before = cpu;
}

void kn_blocked_note_end_of_wait(void)
{
    set_blocked(false);
}
