#include "transport/foreign.h"

#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "transport/choice.h"
#include "transport/detector/detector.h"
#include "transport/tcp/foreign.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/proof.h"

const struct kn_transport *const kn_foreign_transport = &kn_transport_tcp;

struct known {
    /* Its identity alone, until it is learnt. */
    struct kn_proc_address address;
    int proc;
    bool is_learnt;
    long needs;
};

/* From a job's id to a map from its ranks; and from process numbers. */
static struct kn_map jobs, procs;
static int next_foreign;

static struct known *find(struct kn_identity identity)
{
    struct kn_map *ranks = kn_map_get(&jobs, identity.job);
    if (!ranks)
        kn_map_put(&jobs, identity.job, ranks = KN_NEW(struct kn_map));
    struct known *known = kn_map_get(ranks, (uint32_t)identity.rank);
    if (known)
        return known;
    known = KN_NEW(struct known);
    known->address.identity = identity;
    known->proc = identity.job == kn_job.id ? identity.rank : kn_job.size + next_foreign++;
    kn_map_put(ranks, (uint32_t)identity.rank, known);
    kn_map_put(&procs, known->proc, known);
    return known;
}

int kn_proc_of(struct kn_identity identity)
{
    return identity.job == kn_job.id ? identity.rank : find(identity)->proc;
}

struct kn_identity kn_identity_of(int proc)
{
    if (proc < kn_job.size)
        return (struct kn_identity){kn_job.id, proc};
    return ((struct known *)kn_map_get(&procs, proc))->address.identity;
}

void kn_foreign_key(uint8_t key[KN_KEY_BYTES])
{
    struct kn_proof halves[] = {kn_prove(kn_job.key, "foreign 0", 9),
                                kn_prove(kn_job.key, "foreign 1", 9)};
    memcpy(key, halves, KN_KEY_BYTES);
}

int kn_proc_address_own(struct kn_proc_address *address)
{
    KN_TRY(kn_transport_open_late(kn_foreign_transport));
    *address = (struct kn_proc_address){.identity = kn_identity_of(kn_job.rank)};
    KN_TRY(kn_detector_listen(&address->detector_port));
    kn_foreign_key(address->key);
    kn_tcp_describe_self(address);
    kn_proc_address_learn(address);
    return MPI_SUCCESS;
}

int kn_proc_address_learn(const struct kn_proc_address *address)
{
    struct known *known = find(address->identity);
    const bool was_learnt = known->is_learnt;
    known->address = *address;
    known->is_learnt = true;
    if (known->proc >= kn_job.size && kn_transport_open_late(kn_foreign_transport) != MPI_SUCCESS)
        kn_fatal("%s", kn_fault());
    /* It may have joined a communicator while only its identity was known. */
    if (known->needs && !was_learnt)
        kn_detector_note_need(known->proc, address, true);
    return known->proc;
}

const struct kn_proc_address *kn_proc_address_of(int proc)
{
    const struct known *known = kn_map_get(&procs, proc);
    return known && known->is_learnt ? &known->address : NULL;
}

static long all_needs;

void kn_proc_add_connections(int proc, int change)
{
    if (proc < kn_job.size)
        return;
    struct known *known = kn_map_get(&procs, proc);
    const bool was_needed = known->needs;
    known->needs += change;
    if (was_needed != (known->needs > 0))
        kn_detector_note_need(proc, kn_proc_address_of(proc), !was_needed);
    if (!all_needs)
        kn_supervisor_note_disconnected(false);
    all_needs += change;
}

bool kn_other_jobs_are_needed(void)
{
    return all_needs;
}

bool kn_proc_is_needed(int proc)
{
    return proc < kn_job.size || ((struct known *)kn_map_get(&procs, proc))->needs;
}

bool kn_job_is_known(uint64_t job)
{
    return kn_map_get(&jobs, job);
}

bool kn_proc_try_connect(int proc, int *result)
{
    *result = MPI_SUCCESS;
    return proc < kn_job.size || kn_tcp_try_connect(kn_peer_find(proc), result);
}
