/* What a rank can tell of the NIC behind a link: its rate, and whether the registration cache works
 * with it. */
#include <ctype.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/settings.h"
#include "common/pool.h"
#include "doctor/rank.h"
#include "transport/fabric/fabric.h"
#include "transport/fabric/registration_budget.h"
#include "transport/fabric/unmap_monitor.h"
#include "wireup/wireup.h"

/* Every fabric sends so long a message without copying it. */
enum { BYTES = 1 << 20, WARM_UPS = 2, REPEATS = 3 };

bool kn_is_fabric(const char *transport)
{
    for (int i = 0; i < KN_FABRICS; i++)
        if (strcmp(kn_fabrics[i]->transport.name, transport) == 0)
            return true;
    return false;
}

static bool is_part_of_name(char c)
{
    return isalnum((uint8_t)c) || c == '_';
}

/* `devices` is such as "mlx5_0:1,mlx5_1:1" or "efa on rdmap0s6-rdm". */
static bool is_driven(const struct kn_port *port, const char *devices)
{
    /* These providers name no device. */
    if (port->network == KN_NETWORK_OMNI_PATH && kn_word_matches(devices, "psm2* opx*"))
        return true;
    for (const char *at = devices; (at = strstr(at, port->device)); at++) {
        const char *after = at + strlen(port->device);
        if ((at == devices || !is_part_of_name(at[-1])) && !is_part_of_name(*after) &&
            (*after != ':' || strtol(after + 1, NULL, 10) == port->number))
            return true;
    }
    return false;
}

void kn_rank_record_rate(int peer, const char *transport)
{
    const char *devices = "";
    for (int i = 0; kn_transport_probe_result(i); i++)
        if (strcmp(kn_transport_probe_result(i)->name, transport) == 0)
            devices = kn_transport_probe_result(i)->device;
    struct kn_hardware *hardware = kn_pool_alloc(1, sizeof *hardware);
    kn_hardware_scan(kn_setting_text(KOINE_SYSFS), hardware);
    unsigned gigabits = 0, ports = 0;
    for (const struct kn_port *port = hardware->ports; port < hardware->ports + hardware->count;
         port++)
        if (port->is_up && port->gigabits >= gigabits && is_driven(port, devices)) {
            gigabits = port->gigabits;
            ports++;
        }
    KN_RECORD("rate", kn_pool_format("%d", peer), kn_pool_format("%u", gigabits),
              kn_pool_format("%u", ports));
}

struct trial {
    int peer;
    char *buffer;
    /* Each message has another. */
    char pattern;
    bool has_wrong_data;
    /* Of the latest round trips. */
    uint64_t hits, misses;
};

static void make_round_trips(struct trial *trial, int trips)
{
    const uint64_t hits = kn_registration_total(KN_REGISTRATION_HITS);
    const uint64_t misses = kn_registration_total(KN_REGISTRATION_MISSES);
    for (int i = 0; i < 2 * trips; i++) {
        const bool sends = (kn_job.rank < trial->peer) == (i % 2 == 0);
        trial->pattern++;
        if (sends)
            memset(trial->buffer, trial->pattern, BYTES);
        kn_rank_transfer(trial->peer, sends, trial->buffer, BYTES);
        trial->has_wrong_data |= *trial->buffer != trial->pattern ||
                                 memcmp(trial->buffer, trial->buffer + 1, BYTES - 1) != 0;
    }
    trial->hits = kn_registration_total(KN_REGISTRATION_HITS) - hits;
    trial->misses = kn_registration_total(KN_REGISTRATION_MISSES) - misses;
}

static char *map_buffer(char *place)
{
    char *buffer = mmap(place, BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    if (!buffer || buffer == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map memory");
    return buffer;
}

static void record_unavailable(const char *reason)
{
    KN_RECORD("cache", "unavailable",
              kn_pool_format("%s; the network library's own cache serves, if it has one", reason));
}

static void record_stale(const char *text)
{
    KN_RECORD("cache", "stale", text);
    KN_RECORD("finding", "fault", "stale-pages", text,
              "set KOINE_REGISTRATION_CACHE=off and none of the library's cache variables");
}

void kn_rank_try_cache(int peer)
{
    struct trial trial = {.peer = peer, .buffer = map_buffer(NULL)};
    make_round_trips(&trial, WARM_UPS);
    make_round_trips(&trial, REPEATS);
    const struct trial repeated = trial;
    map_buffer(trial.buffer);
    make_round_trips(&trial, 1);
    munmap(trial.buffer, BYTES);

    if (repeated.has_wrong_data)
        KN_RECORD("finding", "fault", "wrong-data", "a long message arrives with wrong data",
                  "use KOINE_TRANSPORTS=shm,tcp, and report this as a bug");
    else if (trial.has_wrong_data)
        record_stale("a message has wrong data after its buffer is remapped");
    else if (kn_setting_size(KOINE_REGISTRATION_CACHE) == 0)
        KN_RECORD("cache", "off", "KOINE_REGISTRATION_CACHE turns it off");
    else if (!repeated.hits && !repeated.misses)
        KN_RECORD("cache", "unused", "long messages over this network register no memory");
    else if (!kn_unmap_monitor_is_running())
        record_unavailable(kn_unmap_monitor_problem().text);
    else if (repeated.misses && kn_registration_budget_limit() < BYTES)
        record_unavailable(kn_pool_format("KOINE_REGISTRATION_CACHE or ulimit -l leaves it %zu KiB",
                                          kn_registration_budget_limit() >> 10));
    else if (repeated.misses)
        record_unavailable("a repeated buffer is registered anew, as when the "
                           "library watches it with a userfaultfd of its own");
    else if (!trial.misses)
        record_stale("a remapped buffer keeps its old registration");
    else
        KN_RECORD("cache", "works",
                  "a repeated buffer is registered once, and a remapped one anew");
}
