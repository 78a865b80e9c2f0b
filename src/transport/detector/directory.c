#include "transport/detector/directory.h"

#include <string.h>

#include "base/map.h"
#include "base/memory.h"

struct kn_list kn_needed_jobs;
static struct kn_map by_proc, by_identity, jobs;

struct kn_other *kn_directory_other(int proc)
{
    return kn_map_get(&by_proc, proc);
}

static struct kn_other *add(int proc, const struct kn_proc_address *address)
{
    struct kn_other_job *job = kn_map_get(&jobs, address->identity.job);
    if (!job) {
        job = KN_NEW(struct kn_other_job);
        job->id = address->identity.job;
        kn_map_put(&jobs, job->id, job);
    }
    struct kn_other *other = KN_NEW(struct kn_other);
    *other = (struct kn_other){.proc = proc, .address = *address, .job = job};
    job->members = kn_reallocate(job->members, job->count + 1, sizeof(struct kn_other *));
    job->members[job->count++] = other;
    kn_map_put(&by_proc, proc, other);
    kn_map_put(&by_identity, kn_identity_hash(address->identity), other);
    return other;
}

void kn_directory_note_need(int proc, const struct kn_proc_address *address, bool is_needed)
{
    struct kn_other *other = kn_directory_other(proc) ?: add(proc, address);
    struct kn_other_job *job = other->job;
    if (other->is_needed == is_needed)
        return;
    other->is_needed = is_needed;
    if (is_needed && !job->needed++)
        kn_list_append(&kn_needed_jobs, &job->link);
    if (!is_needed && !--job->needed)
        kn_list_remove(&kn_needed_jobs, &job->link);
}

bool kn_directory_identity(int proc, struct kn_identity *identity)
{
    const struct kn_other *other = kn_directory_other(proc);
    *identity = other ? other->address.identity : (struct kn_identity){kn_job.id, proc};
    return other || proc < kn_job.size;
}

int kn_directory_needed_proc(struct kn_identity identity)
{
    if (identity.job == kn_job.id)
        return identity.rank;
    const struct kn_other *other = kn_map_get(&by_identity, kn_identity_hash(identity));
    return other && other->is_needed ? other->proc : -1;
}

int kn_directory_publish(uint16_t port)
{
    KN_TRY(kn_tcp_publish_addresses());
    return kn_wireup_publish(KN_SCOPE_RANK, "detector", &port, sizeof port);
}

int kn_directory_look_up(int proc, struct kn_detector_address *address)
{
    if (proc >= kn_job.size) {
        struct kn_other *other = kn_directory_other(proc);
        other->host = other->host ?: kn_tcp_host_create(&other->address);
        *address = (struct kn_detector_address){other->host, other->address.detector_port};
        return MPI_SUCCESS;
    }
    char value[KN_KVS_VALUE_BYTES] = "";
    KN_TRY(kn_tcp_look_up_node(kn_job_node_of(proc), &address->host));
    KN_TRY(kn_wireup_fetch(KN_SCOPE_RANK, proc, "detector", value, &(size_t){0}));
    memcpy(&address->port, value, sizeof address->port);
    return MPI_SUCCESS;
}
