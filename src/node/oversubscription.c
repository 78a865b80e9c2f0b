#include "node/oversubscription.h"

#include "base/cgroup.h"
#include "node/node.h"
#include "node/preferred_cpu.h"
#include "wireup/wireup.h"

static struct kn_cpu_supply supply;
static atomic_bool is_known;

static void measure(void)
{
    const int cpus = kn_node_cpus();
    const double quota = kn_job.local_size > cpus ? kn_node_quota() : kn_cpu_quota();
    supply.usable_cpus = (int)KN_MIN(cpus, quota);
    supply.is_oversubscribed = kn_job.local_size > supply.usable_cpus;
    supply.is_rationed = quota < KN_MIN(kn_job.local_size, cpus);
    kn_preferred_cpu_choose(cpus);
    is_known = true;
}

const struct kn_cpu_supply *kn_cpu_supply(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (kn_unlikely(!is_known)) {
        if (!kn_node_cpus())
            return NULL;
        pthread_once(&once, measure);
    }
    return &supply;
}

bool kn_is_oversubscribed(void)
{
    const struct kn_cpu_supply *known = kn_cpu_supply();
    return !known || known->is_oversubscribed;
}
