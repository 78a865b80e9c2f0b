/* Ping-pong between two ranks. The best of several samples counts, and half of them are taken
 * without polling, so that a busy CPU does not pass for a slow link. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "comm/comm.h"
#include "common/pool.h"
#include "doctor/rank.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "transport/peer.h"
#include "wireup/wireup.h"

enum { SHORT_BYTES = 8, FIRST_LONG_BYTES = 64 << 10, MOST_BYTES = 4 << 20 };

/* A message tells the echoing rank how to wait for the next, or to stop. After STOP_FOR_NIC both
 * examine their NIC. Tag 0 is the runtime's. */
enum tag { POLL = 1, SLEEP, STOP, STOP_FOR_NIC };

static struct kn_comm *everyone;
static char *buffer;
static const char *spin_time;

static struct kn_envelope envelope(int peer, int tag)
{
    return (struct kn_envelope){&everyone->base, KN_SUBCONTEXT_COLLECTIVE, peer, tag};
}

static void wait_as(enum tag way)
{
    static enum tag present = POLL;
    if (way == present)
        return;
    present = way;
    kn_setting_override(KOINE_SPIN_TIME, way == SLEEP ? "0" : spin_time);
    kn_wait_setup();
}

void kn_rank_transfer(int peer, bool sends, void *base, size_t bytes)
{
    const struct kn_envelope other = envelope(peer, POLL);
    const struct kn_data data = kn_data_bytes(base, bytes);
    if (sends)
        kn_transmit(&other, &data);
    else
        kn_receive(&other, &data, NULL);
}

static const char *transport_to(int peer)
{
    return kn_peer_of(peer)->transport->name;
}

static void check_path(int peer)
{
    const char *expected = kn_transport_between(kn_job.rank, peer);
    if (strcmp(expected, transport_to(peer)) != 0)
        KN_RECORD("finding", "fault", "dead-path",
                  kn_pool_format(
                      "a NIC is up, but %s carries nothing to another node, and %s takes its place",
                      expected, transport_to(peer)),
                  "check the routes, and for RoCE that the switches pass it");
}

static void examine_nic(int peer)
{
    kn_rank_record_rate(peer, transport_to(peer));
    kn_rank_try_cache(peer);
}

static void echo(int peer)
{
    const struct kn_envelope from = envelope(peer, MPI_ANY_TAG);
    const struct kn_data room = kn_data_bytes(buffer, MOST_BYTES);
    struct kn_status status = {0};
    while (status.tag < STOP) {
        kn_receive(&from, &room, &status);
        wait_as(status.tag == SLEEP ? SLEEP : POLL);
        const struct kn_envelope back = envelope(peer, status.tag);
        const struct kn_data data = kn_data_bytes(buffer, status.bytes);
        kn_transmit(&back, &data);
    }
    if (status.tag == STOP_FOR_NIC)
        examine_nic(peer);
}

static void round_trip(int peer, enum tag tag, size_t bytes)
{
    const struct kn_envelope other = envelope(peer, tag);
    const struct kn_data data = kn_data_bytes(buffer, bytes);
    kn_transmit(&other, &data);
    kn_receive(&other, &data, NULL);
}

/* Nanoseconds for one way. A sample is the mean of some round trips. */
static double time_trips(int peer, size_t bytes, int trips, int samples)
{
    double best = HUGE_VAL;
    for (enum tag way = POLL; way <= SLEEP; way++) {
        wait_as(way);
        int64_t now = kn_now(), end = now + 100 * KN_MILLISECOND;
        for (int sample = 0; sample < samples && now < end; sample++) {
            int64_t start = now;
            for (int trip = 0; trip < trips; trip++)
                round_trip(peer, way, bytes);
            now = kn_now();
            best = KN_MIN(best, (double)(now - start) / (2 * trips));
        }
    }
    wait_as(POLL);
    return best;
}

static void ping(int peer)
{
    round_trip(peer, POLL, SHORT_BYTES);
    double latency = time_trips(peer, SHORT_BYTES, 4, 100);
    /* A slow link gets shorter messages, so that it takes no longer. */
    double time = 0, bytes_per_nanosecond = 0;
    for (size_t bytes = FIRST_LONG_BYTES; bytes <= MOST_BYTES && time < 10 * KN_MILLISECOND;
         bytes *= 4) {
        time = time_trips(peer, bytes, 1, KN_MIN(30, 2 * MOST_BYTES / (int)bytes));
        bytes_per_nanosecond = KN_MAX(bytes_per_nanosecond, (double)bytes / time);
    }
    const char *transport = transport_to(peer);
    round_trip(peer, kn_is_fabric(transport) ? STOP_FOR_NIC : STOP, 0);
    if (kn_is_fabric(transport))
        examine_nic(peer);
    KN_RECORD("link", kn_pool_format("%d", peer), transport, kn_pool_format("%f", latency / 1e3),
              kn_pool_format("%f", 1e3 * bytes_per_nanosecond));
}

void kn_rank_measure_link(int peer)
{
    if (!everyone) {
        everyone = kn_comm_over_range(0, kn_job.size, KN_CONTEXT_RUNTIME);
        buffer = memset(kn_pool_alloc(MOST_BYTES, 1), 1, MOST_BYTES);
        spin_time = kn_pool_copy(kn_setting_text(KOINE_SPIN_TIME));
    }
    KN_RECORD("begin", kn_pool_format("%d", peer));
    if (kn_job.rank < peer)
        ping(peer);
    else
        echo(peer);
    check_path(peer);
}
