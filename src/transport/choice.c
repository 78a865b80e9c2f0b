#include "transport/choice.h"

#include <stdio.h>

#include "base/log.h"
#include "base/settings.h"
#include "transport/capabilities.h"
#include "transport/foreign.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

#define SEPARATORS ", \t\r\n"

#define ADDRESS_OF(name) &kn_candidate_##name,
const struct kn_candidate *const kn_candidates[] = {KN_TRANSPORTS(ADDRESS_OF)};

static struct kn_probe_result results[KN_MOST_TRANSPORTS];
/* Whether any two ranks need a transport between nodes. If not, no capabilities are published. */
static bool needs_network;
/* Whether the transport to another node depends on that rank's capabilities. */
static bool needs_matching;
/* The best open transport between nodes. */
static const struct kn_transport *best_network;

const struct kn_transport *kn_open_transports[KN_MOST_TRANSPORTS + 1];
atomic_bool kn_transports_closing;

const struct kn_transport *kn_transport_candidate(int place)
{
    return place < KN_MOST_TRANSPORTS ? kn_candidates[place]->transport : NULL;
}

int kn_transport_place(const struct kn_transport *transport)
{
    int place = 0;
    while (kn_candidates[place]->transport != transport)
        place++;
    return place;
}

const struct kn_probe_result *kn_transport_probe_result(int place)
{
    return place < KN_MOST_TRANSPORTS ? &results[place] : NULL;
}

static const char *name_at(int place)
{
    return kn_candidates[place]->transport->name;
}

static int place_of(const char *name, size_t length)
{
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++)
        if (strlen(name_at(place)) == length && strncasecmp(name_at(place), name, length) == 0)
            return place;
    return -1;
}

static int fail_for_name(const char *name, size_t length)
{
    char known[KN_MOST_TRANSPORTS * 16] = "";
    for (int i = 0; i < KN_MOST_TRANSPORTS; i++)
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
                 !i                           ? ""
                 : i + 1 < KN_MOST_TRANSPORTS ? ", "
                                              : " and ",
                 name_at(i));
    return kn_fail(MPI_ERR_OTHER, "KOINE_TRANSPORTS names '%.*s', but the transports are %s",
                   (int)length, name, known);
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
            return fail_for_name(name, length);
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

static const char *list_reasons(char text[MPI_MAX_ERROR_STRING])
{
    size_t used = 0;
    for (int i = 0; i < KN_MOST_TRANSPORTS && used < MPI_MAX_ERROR_STRING; i++) {
        const char *why = results[i].why.text;
        if (!*why)
            why = kn_candidates[i]->reaches ? "does not reach so far" : "the other end lacks it";
        used += snprintf(text + used, MPI_MAX_ERROR_STRING - used, "%s%s: %s", i ? "; " : "",
                         name_at(i), why);
    }
    return text;
}

static bool open_candidate(int place, struct kn_probe *probe)
{
    const struct kn_candidate *candidate = kn_candidates[place];
    struct kn_probe_result *result = probe->result = &results[place];
    result->outcome = KN_OUTCOME_FAILED;
    result->why.text[0] = '\0';
    if (candidate->probe ? !candidate->probe(candidate->transport, probe)
                         : !candidate->transport->open(&result->why))
        return false;
    result->outcome = KN_OUTCOME_OPEN;
    size_t count = 0;
    while (kn_open_transports[count])
        count++;
    kn_open_transports[count] = candidate->transport;
    return true;
}

static int open_for_job(int place, bool is_demanded)
{
    struct kn_capability capability = {0};
    struct kn_probe probe = {.is_demanded = is_demanded, .capability = &capability};
    bool is_open = open_candidate(place, &probe);
    const struct kn_probe_result *result = probe.result;
    if (!is_open && is_demanded)
        return kn_fail(MPI_ERR_OTHER, "KOINE_TRANSPORTS asks for %s, but %s%s%s", result->name,
                       result->why.text, *result->remedy.text ? "; " : "", result->remedy.text);
    kn_capabilities_add(place, &probe);
    if (is_open && !kn_candidates[place]->reaches) {
        needs_matching |= best_network || capability.network_count;
        best_network = best_network ?: kn_candidates[place]->transport;
    }
    return MPI_SUCCESS;
}

int kn_transports_open(void)
{
    unsigned named;
    KN_TRY(read_setting(&named));
    needs_network = kn_job.size > 1;
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++) {
        struct kn_probe_result *result = &results[place];
        snprintf(result->name, sizeof result->name, "%s", name_at(place));
        bool is_demanded = named & 1U << place, is_local = kn_candidates[place]->reaches;
        if (named && !is_demanded)
            KN_PROBE_DECLINE(result, KN_OUTCOME_LEFT_OUT, "", "KOINE_TRANSPORTS leaves it out");
        else if (!is_local && !needs_network)
            KN_PROBE_DECLINE(result, KN_OUTCOME_NOT_NEEDED, "", "every rank is on this node");
        else
            KN_TRY(open_for_job(place, is_demanded));
        if (is_local && result->outcome == KN_OUTCOME_OPEN && kn_job.nodes == 1)
            needs_network = false;
    }
    char reasons[MPI_MAX_ERROR_STRING];
    if (needs_network && !best_network)
        return kn_fail(MPI_ERR_OTHER, "no transport reaches the other nodes (%s)",
                       list_reasons(reasons));
    return needs_network ? kn_capabilities_publish() : MPI_SUCCESS;
}

void kn_transports_warn(void)
{
    for (int place = 0; place < KN_MOST_TRANSPORTS && needs_network; place++)
        kn_capabilities_warn(place, &results[place]);
}

bool kn_meets_other_jobs;

int kn_transport_open_late(const struct kn_transport *transport)
{
    kn_meets_other_jobs = true;
    int place = kn_transport_place(transport);
    if (results[place].outcome != KN_OUTCOME_OPEN) {
        if (!open_candidate(place, &(struct kn_probe){.capability = &(struct kn_capability){0}}))
            return kn_fail(MPI_ERR_OTHER, "other jobs are reached over %s, but %s", transport->name,
                           results[place].why.text);
        /* A thread that sleeps must learn to watch it too. */
        kn_transports_attach(kn_endpoints);
        kn_endpoint_wake_poller(kn_endpoints);
    }
    return MPI_SUCCESS;
}

bool kn_transport_is_open(int place)
{
    return results[place].outcome == KN_OUTCOME_OPEN;
}

bool kn_fabrics_may_open(void)
{
    static bool is_known, may_open;
    for (int place = 0; place < KN_MOST_TRANSPORTS && !is_known; place++) {
        const struct kn_candidate *candidate = kn_candidates[place];
        bool is_demanded;
        if (candidate->greeter && !kn_transport_is_left_out(name_at(place), &is_demanded))
            may_open |= is_demanded || candidate->greeter->has_hardware(candidate->transport);
    }
    is_known = true;
    return may_open;
}

bool kn_fabric_open_late(int place, bool is_needed)
{
    static unsigned tried;
    bool is_demanded;
    if (kn_transport_is_open(place) || tried >> place & 1 ||
        kn_transport_is_left_out(name_at(place), &is_demanded) || !(is_needed || is_demanded))
        return kn_transport_is_open(place);
    tried |= 1U << place;
    struct kn_capability capability = {0};
    struct kn_probe probe = {
        .is_demanded = is_demanded, .is_late = true, .capability = &capability};
    if (!open_candidate(place, &probe))
        return false;
    kn_capabilities_add_late(place, &capability);
    /* A thread that sleeps must learn to watch it too. */
    kn_endpoint_wake_poller(kn_endpoints);
    return true;
}

bool kn_better_transport_is_used(const struct kn_transport *transport)
{
    for (int place = 0; kn_candidates[place]->transport != transport; place++) {
        bool (*reaches)(int) = kn_candidates[place]->reaches;
        if (results[place].outcome == KN_OUTCOME_OPEN &&
            (!reaches || (kn_job.local_size > 1 && reaches(kn_job_local_peer(!kn_job.local_rank)))))
            return true;
    }
    return false;
}

const struct kn_transport *kn_transport_to(int proc)
{
    if (proc == kn_job.rank)
        return &kn_transport_self;
    if (proc >= kn_job.size)
        return kn_foreign_transport;
    for (int place = 0; kn_candidates[place]->reaches; place++)
        if (kn_candidates[place]->reaches(proc))
            return kn_candidates[place]->transport;
    const struct kn_transport *transport =
        needs_matching ? kn_capabilities_match(kn_job.rank, proc) : best_network;
    char reasons[MPI_MAX_ERROR_STRING];
    if (!transport)
        kn_fatal("no transport reaches rank %d (%s)", proc, list_reasons(reasons));
    return transport;
}

const char *kn_transport_between(int rank, int other)
{
    const struct kn_transport *transport = rank == other   ? &kn_transport_self
                                           : needs_network ? kn_capabilities_match(rank, other)
                                                           : kn_open_transports[0];
    return transport ? transport->name : NULL;
}

void kn_transports_fence(int proc, const char *text)
{
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++)
        if (kn_candidates[place]->fence)
            kn_candidates[place]->fence(kn_candidates[place]->transport, proc, text);
}

void kn_transports_close(void)
{
    for (int place = 0; place < KN_MOST_TRANSPORTS; place++)
        if (kn_transport_is_open(place) && kn_candidates[place]->transport->close)
            kn_candidates[place]->transport->close();
}
