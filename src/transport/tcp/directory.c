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

int kn_tcp_publish_addresses(void)
{
    static bool is_done;
    if (is_done || kn_job.nodes == 1)
        return MPI_SUCCESS;
    is_done = true;
    return kn_wireup_publish(KN_SCOPE_NODE, "ip", kn_tcp_own.list,
                             kn_tcp_own.count * sizeof *kn_tcp_own.list);
}

int kn_tcp_publish(uint16_t port)
{
    own_port = port;
    KN_TRY(kn_tcp_publish_addresses());
    return kn_wireup_publish(KN_SCOPE_RANK, "port", &port, sizeof port);
}

void kn_tcp_describe_self(struct kn_proc_address *address)
{
    /* Loopback leads the list, and is the first that can be done without. */
    int room = KN_LENGTH(address->addresses),
        skipped = kn_tcp_own.count > room && kn_tcp_own.has_loopback;
    address->port = own_port;
    memcpy(address->addresses, kn_tcp_own.list + skipped,
           KN_MIN(kn_tcp_own.count, room) * sizeof *address->addresses);
}

static struct kn_tcp_host *create_host(const struct kn_tcp_addresses *addresses)
{
    struct kn_tcp_host *host = KN_NEW(struct kn_tcp_host);
    host->addresses = *addresses;
    host->usable = kn_tcp_rank_addresses(&host->addresses);
    return host;
}

struct kn_tcp_host *kn_tcp_host_create(const struct kn_proc_address *address)
{
    struct kn_tcp_addresses addresses = {.count = kn_proc_address_count(address)};
    memcpy(addresses.list, address->addresses, sizeof address->addresses);
    return create_host(&addresses);
}

static int learn_host(int node)
{
    struct kn_tcp_addresses addresses = kn_tcp_own;
    if (node != kn_job.node) {
        size_t bytes;
        KN_TRY(kn_wireup_fetch(KN_SCOPE_NODE, node, "ip", addresses.list, &bytes));
        addresses.count = (int)(bytes / sizeof *addresses.list);
    }
    kn_map_put(&hosts, node, create_host(&addresses));
    return MPI_SUCCESS;
}

int kn_tcp_look_up_node(int node, struct kn_tcp_host **host)
{
    pthread_mutex_lock(&hosts_mutex);
    int rc = kn_map_get(&hosts, node) ? MPI_SUCCESS : learn_host(node);
    *host = kn_map_get(&hosts, node);
    pthread_mutex_unlock(&hosts_mutex);
    return rc;
}

static int look_up_foreign(int proc, struct kn_tcp_host **host, uint16_t *port)
{
    const struct kn_proc_address *address = kn_proc_address_of(proc);
    if (!address)
        return kn_fail(MPI_ERR_OTHER, "no process of this job has been connected to it");
    *host = kn_tcp_host_create(address);
    *port = address->port;
    pthread_mutex_lock(&hosts_mutex);
    /* An earlier address may have been mistyped. */
    free(kn_map_get(&hosts, proc));
    kn_map_put(&hosts, proc, *host);
    pthread_mutex_unlock(&hosts_mutex);
    return MPI_SUCCESS;
}

int kn_tcp_look_up(int proc, struct kn_tcp_host **host, uint16_t *port)
{
    if (proc >= kn_job.size)
        return look_up_foreign(proc, host, port);
    KN_TRY(kn_tcp_look_up_node(kn_job_node_of(proc), host));
    char value[KN_KVS_VALUE_BYTES] = "";
    size_t bytes;
    KN_TRY(kn_wireup_fetch(KN_SCOPE_RANK, proc, "port", value, &bytes));
    memcpy(port, value, sizeof *port);
    return MPI_SUCCESS;
}
