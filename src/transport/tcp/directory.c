#include "transport/tcp/directory.h"

#include <pthread.h>
#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "transport/tcp/foreign.h"

/* By node, and for the processes of other jobs by their numbers, which no node has. */
static struct kn_map hosts;
static pthread_mutex_t hosts_mutex = PTHREAD_MUTEX_INITIALIZER;
static uint16_t own_port;

int kn_tcp_publish(uint16_t port)
{
    own_port = port;
    if (kn_job.nodes > 1)
        KN_TRY(kn_wireup_publish(KN_SCOPE_NODE, "ip", kn_tcp_own.list,
                                 kn_tcp_own.count * sizeof *kn_tcp_own.list));
    return kn_wireup_publish(KN_SCOPE_RANK, "port", &port, sizeof port);
}

void kn_tcp_describe_self(struct kn_proc_address *address)
{
    /* Loopback leads the list, and is the first that can be done without. */
    int room = KN_LENGTH(address->addresses),
        skipped = kn_tcp_own.count > room && kn_tcp_own.has_loopback;
    address->port = own_port;
    address->address_count = KN_MIN(kn_tcp_own.count, room);
    memcpy(address->addresses, kn_tcp_own.list + skipped,
           address->address_count * sizeof *address->addresses);
}

static void keep_host(int key, const struct kn_tcp_addresses *addresses)
{
    struct kn_tcp_host *host = KN_NEW(struct kn_tcp_host);
    host->addresses = *addresses;
    host->usable = kn_tcp_rank_addresses(&host->addresses);
    kn_map_put(&hosts, key, host);
}

static int learn_host(int node)
{
    struct kn_tcp_addresses addresses = kn_tcp_own;
    if (node != kn_job.node) {
        size_t bytes;
        KN_TRY(kn_wireup_fetch(KN_SCOPE_NODE, node, "ip", addresses.list, &bytes));
        addresses.count = (int)(bytes / sizeof *addresses.list);
    }
    keep_host(node, &addresses);
    return MPI_SUCCESS;
}

static int look_up_foreign(int proc, uint16_t *port)
{
    const struct kn_proc_address *address = kn_proc_address_of(proc);
    if (!address)
        return kn_fail(MPI_ERR_OTHER, "no process of this job has been connected to it");
    struct kn_tcp_addresses addresses = {
        .count = (int)KN_MIN(address->address_count, KN_LENGTH(address->addresses))};
    memcpy(addresses.list, address->addresses, sizeof address->addresses);
    /* An earlier address may have been mistyped. */
    free(kn_map_get(&hosts, proc));
    keep_host(proc, &addresses);
    *port = address->port;
    return MPI_SUCCESS;
}

int kn_tcp_look_up(int proc, struct kn_tcp_host **host, uint16_t *port)
{
    bool is_foreign = proc >= kn_job.size;
    int key = is_foreign ? proc : kn_job_node_of(proc);
    pthread_mutex_lock(&hosts_mutex);
    int rc = is_foreign                ? look_up_foreign(proc, port)
             : kn_map_get(&hosts, key) ? MPI_SUCCESS
                                       : learn_host(key);
    *host = kn_map_get(&hosts, key);
    pthread_mutex_unlock(&hosts_mutex);
    if (is_foreign || rc != MPI_SUCCESS)
        return rc;
    char value[KN_KVS_VALUE_BYTES] = "";
    size_t bytes;
    KN_TRY(kn_wireup_fetch(KN_SCOPE_RANK, proc, "port", value, &bytes));
    memcpy(port, value, sizeof *port);
    return MPI_SUCCESS;
}
