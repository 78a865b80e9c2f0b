#include "transport/dead_paths.h"

#include <stdio.h>
#include <unistd.h>

#include "base/map.h"
#include "transport/choice.h"
#include "transport/foreign.h"

enum { MOST_HALVINGS = 6 };

static struct history {
    bool has_worked;
    /* A set, by node. */
    struct kn_map dead_nodes;
} histories[KN_MOST_TRANSPORTS];

void kn_path_note_working(int place)
{
    histories[place].has_worked = true;
}

static void warn(int place, int proc, const char *problem)
{
    char host[65] = "", text[1000];
    gethostname(host, sizeof host - 1);
    snprintf(text, sizeof text,
             "a fast network is idle, because %s on %s carries nothing between rank %d on %s and "
             "rank %d%s%s%.300s%s; such pairs take the next path. Check the routes, and for RoCE "
             "that the switches pass it",
             kn_transport_candidate(place)->name, kn_transport_probe_result(place)->device,
             kn_job.rank, host, kn_identity_of(proc).rank,
             proc < kn_job.size ? "" : " of another job", problem ? " (" : "", problem ?: "",
             problem ? ")" : "");
    kn_warn_once_for_job(text);
}

void kn_path_note_dead(int place, int proc, const char *problem)
{
    if (proc < kn_job.size)
        kn_map_put(&histories[place].dead_nodes, kn_job_node_of(proc), &histories[place]);
    warn(place, proc, problem);
}

bool kn_path_is_known_dead(int place, int proc)
{
    /* With the ranks of one node on a fabric, one of them says nothing about the rest. */
    return proc < kn_job.size && kn_job_node_of(proc) != kn_job.node &&
           kn_map_get(&histories[place].dead_nodes, kn_job_node_of(proc));
}

int64_t kn_path_time_limit(int place, int64_t full)
{
    const struct history *history = &histories[place];
    return history->has_worked ? full : full >> KN_MIN(history->dead_nodes.count, MOST_HALVINGS);
}
