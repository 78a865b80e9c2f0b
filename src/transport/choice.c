#include "transport/choice.h"

#include <stdio.h>

#include "base/log.h"
#include "base/settings.h"
#include "node/region.h"
#include "node/sleep.h"
#include "transport/capabilities.h"
#include "transport/tcp/address.h"
#include "wireup/wireup.h"

#define SEPARATORS ", \t\r\n"

enum { SHM, FIRST_FABRIC, TCP = FIRST_FABRIC + KN_FABRICS };

/* Best first. */
static const struct kn_transport *const candidates[] = {
    &kn_transport_shm, &kn_fabric_ucx.transport, &kn_fabric_ofi.transport, &kn_transport_tcp};

static struct kn_probe_result results[KN_LENGTH(candidates)];
/* A job that shared memory holds together needs none. */
static bool has_capabilities;

const struct kn_transport *kn_open_transports[KN_MOST_TRANSPORTS + 1];
bool kn_transports_closing;

const struct kn_transport *kn_transport_candidate(int place)
{
    return place < (int)KN_LENGTH(candidates) ? candidates[place] : NULL;
}

const struct kn_probe_result *kn_transport_probe_result(int place)
{
    return place < (int)KN_LENGTH(candidates) ? &results[place] : NULL;
}

static int place_of(const char *name, size_t length)
{
    for (int place = 0; place < (int)KN_LENGTH(candidates); place++) {
        const char *known = candidates[place]->name;
        if (strlen(known) == length && strncasecmp(known, name, length) == 0)
            return place;
    }
    return -1;
}

/* Gives the candidates that KOINE_TRANSPORTS names, as bits. */
static int read_setting(unsigned *named)
{
    *named = 0;
    const char *name = kn_setting_text(KOINE_TRANSPORTS);
    for (size_t length; *(name += strspn(name, SEPARATORS)); name += length) {
        length = strcspn(name, SEPARATORS);
        int place = place_of(name, length);
        if (place < 0)
            return kn_fail(MPI_ERR_OTHER,
                           "KOINE_TRANSPORTS names '%.*s', but the transports are shm, ucx, ofi "
                           "and tcp",
                           (int)length, name);
        *named |= 1U << place;
    }
    return MPI_SUCCESS;
}

bool kn_transport_is_left_out(const char *name, bool *is_demanded)
{
    unsigned named;
    read_setting(&named);
    *is_demanded = named & 1U << place_of(name, strlen(name));
    return named && !*is_demanded;
}

static const char *reasons(void)
{
    static char text[MPI_MAX_ERROR_STRING];
    size_t used = 0;
    for (size_t i = 0; i < KN_LENGTH(candidates) && used < sizeof text; i++) {
        const char *why = results[i].why.text;
        if (!*why)
            why = i == SHM ? "does not reach so far" : "the other end lacks it";
        used += snprintf(text + used, sizeof text - used, "%s%s: %s", i ? "; " : "",
                         candidates[i]->name, why);
    }
    return text;
}

static bool open_own(int place)
{
    struct kn_probe_result *result = &results[place];
    result->why.text[0] = '\0';
    bool is_open = candidates[place]->open(&result->why);
    result->outcome = is_open ? KN_OUTCOME_OPEN : KN_OUTCOME_FAILED;
    if (is_open && place == TCP)
        snprintf(result->device, sizeof result->device, "%s", kn_tcp_best_interface());
    return is_open;
}

static bool open_fabric(int place, bool is_demanded)
{
    struct kn_fabric_hints hints = {.is_demanded = is_demanded,
                                    .spans_nodes = kn_job.nodes > 1,
                                    .ranks = kn_job.size,
                                    .local_ranks = kn_job.local_size,
                                    .local_rank = kn_job.local_rank,
                                    .job_name = kn_job.name};
    kn_hardware_scan(kn_setting_text(KOINE_SYSFS), &hints.hardware);
    bool is_open = kn_fabric_open(kn_fabrics[place - FIRST_FABRIC], &hints, &results[place]);
    kn_capabilities_add(place - FIRST_FABRIC, &hints, &results[place]);
    return is_open;
}

static bool is_open(int place)
{
    return results[place].outcome == KN_OUTCOME_OPEN;
}

int kn_transports_open(void)
{
    unsigned named;
    KN_TRY(read_setting(&named));
    bool has_shm = !named || named & 1U << SHM, has_network = false;
    has_capabilities = kn_job.nodes > 1 || (kn_job.size > 1 && !has_shm);
    for (int place = 0, opened = 0; place < (int)KN_LENGTH(candidates); place++) {
        struct kn_probe_result *result = &results[place];
        snprintf(result->name, sizeof result->name, "%s", candidates[place]->name);
        bool is_demanded = named & 1U << place, is_fabric = place != SHM && place != TCP;
        if (named && !is_demanded) {
            KN_FABRIC_DECLINE(result, KN_OUTCOME_LEFT_OUT, "", "KOINE_TRANSPORTS leaves it out");
        } else if (place != SHM && !has_capabilities) {
            KN_FABRIC_DECLINE(result, KN_OUTCOME_NOT_NEEDED, "", "every rank is on this node");
        } else if (is_fabric ? open_fabric(place, is_demanded) : open_own(place)) {
            kn_open_transports[opened++] = candidates[place];
            has_network |= place != SHM;
        } else if (is_demanded) {
            return kn_fail(MPI_ERR_OTHER, "KOINE_TRANSPORTS asks for %s, but %s%s%s", result->name,
                           result->why.text, *result->remedy.text ? "; " : "", result->remedy.text);
        }
    }
    if (has_capabilities && !has_network)
        return kn_fail(MPI_ERR_OTHER, "no transport reaches the other nodes (%s)", reasons());
    return has_capabilities ? kn_capabilities_publish(has_shm, is_open(TCP)) : MPI_SUCCESS;
}

void kn_transports_warn(void)
{
    for (int place = FIRST_FABRIC; place < TCP; place++)
        kn_capabilities_warn(place - FIRST_FABRIC, &results[place]);
}

bool kn_meets_other_jobs;

int kn_transport_open_late(const struct kn_transport *transport)
{
    kn_meets_other_jobs = true;
    const struct kn_transport **place = kn_open_transports;
    for (; *place; place++)
        if (*place == transport)
            return MPI_SUCCESS;
    int candidate = place_of(transport->name, strlen(transport->name));
    if (!open_own(candidate))
        return kn_fail(MPI_ERR_OTHER, "other jobs are reached over %s, but %s", transport->name,
                       results[candidate].why.text);
    *place = transport;
    /* A thread that sleeps must learn to watch it too. */
    kn_control_block_wake(kn_own_control_block, KN_ASLEEP);
    return MPI_SUCCESS;
}

bool kn_has_open_fabric(void)
{
    return kn_fabric_ucx.is_open || kn_fabric_ofi.is_open;
}

/* A rank with no fabric can tell what the offers would give, and saves the look-up. */
const struct kn_transport *kn_transport_to(int proc)
{
    if (proc == kn_job.rank)
        return &kn_transport_self;
    if (kn_shm_reaches(proc))
        return &kn_transport_shm;
    const struct kn_transport *transport = is_open(TCP) ? &kn_transport_tcp : NULL;
    if (proc < kn_job.size && kn_has_open_fabric())
        transport = kn_capabilities_match(kn_job.rank, proc);
    if (!transport)
        kn_fatal("no transport reaches rank %d (%s)", proc, reasons());
    return transport;
}

const char *kn_transport_between(int rank, int other)
{
    const struct kn_transport *transport = rank == other      ? &kn_transport_self
                                           : has_capabilities ? kn_capabilities_match(rank, other)
                                                              : &kn_transport_shm;
    return transport ? transport->name : NULL;
}

void kn_transports_close(void)
{
    for (const struct kn_transport **transport = kn_open_transports; *transport; transport++)
        if ((*transport)->close)
            (*transport)->close();
}
