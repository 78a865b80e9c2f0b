#include "p2p/endpoints.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/settings.h"
#include "node/oversubscription.h"
#include "p2p/context.h"
#include "p2p/takeover.h"
#include "transport/failure.h"
#include "transport/peer.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

atomic_bool kn_threaded = true;

/* 0 unless KOINE_ENDPOINTS is set. */
static int demanded;

static atomic_int communicators[KN_MOST_ENDPOINTS];
/* Those that were chosen for a communicator that is not open yet. */
static _Atomic uint64_t promised;

static int open_endpoint(int index)
{
    struct kn_endpoint *endpoint = &kn_endpoints[index];
    KN_TRY(kn_node_open_endpoint(index));
    endpoint->control = kn_control_block_of(kn_job.local_rank, index);
    /* Until all the node's ranks have started, they may need this CPU to do so. */
    endpoint->yields_at_once = !index || kn_is_oversubscribed();
    kn_contexts_open(endpoint);
    kn_takeover_open(endpoint);
    if (index) {
        kn_lock_register(&endpoint->lock, index);
        kn_transports_attach(endpoint);
    }
    kn_open_endpoints |= kn_endpoint_bit(endpoint);
    if (kn_failed_count())
        kn_failures_notify(endpoint);
    return MPI_SUCCESS;
}

int kn_endpoints_start(void)
{
    const char *text = kn_setting_text(KOINE_ENDPOINTS);
    char *end;
    const long count = strtol(text, &end, 10);
    if (*text && (*end || count < 1 || count > KN_MOST_ENDPOINTS))
        return kn_fail(MPI_ERR_ARG, "KOINE_ENDPOINTS is \"%s\", but must be a number from 1 to %d",
                       text, KN_MOST_ENDPOINTS);
    demanded = (int)count;
    return open_endpoint(0);
}

/* Each endpoint has its own rings and connections. So a rank has no more than it has CPUs for
 * threads, beside endpoint 0, unless the job is so small that they cost little. */
static int usable_endpoints(void)
{
    enum { MOST_IF_COSTLY = 9 };
    if (demanded || !kn_threaded)
        return KN_MAX(demanded, 1);
    const int cpus = kn_node_cpus() / kn_job.local_size;
    const int for_threads = cpus > 1 ? cpus + 1 : 1;
    if (kn_transports_have_costly_endpoints())
        return KN_MIN(for_threads, MOST_IF_COSTLY);
    const int wanted = KN_MAX(for_threads, KN_MOST_ENDPOINTS / kn_job.size);
    return KN_MIN(wanted, KN_MOST_ENDPOINTS);
}

static int load_of(int index)
{
    return communicators[index] + (int)(promised >> index & 1);
}

int kn_endpoint_choose(void)
{
    KN_HOLD(kn_endpoints);
    const int count = usable_endpoints();
    /* MPI_COMM_WORLD has endpoint 0. */
    int best = count > 1;
    for (int index = 2; index < count; index++)
        best = load_of(index) < load_of(best) ? index : best;
    promised |= UINT64_C(1) << best;
    return best;
}

void kn_endpoint_open(int index)
{
    if (!(kn_open_endpoints >> index & 1) && open_endpoint(index) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
}

struct kn_endpoint *kn_endpoint_retain(int index)
{
    communicators[index]++;
    promised &= ~(UINT64_C(1) << index);
    if (!(kn_open_endpoints >> index & 1)) {
        KN_HOLD(kn_endpoints);
        kn_endpoint_open(index);
    }
    return &kn_endpoints[index];
}

void kn_endpoint_release(const struct kn_endpoint *endpoint)
{
    communicators[kn_endpoint_index(endpoint)]--;
}
