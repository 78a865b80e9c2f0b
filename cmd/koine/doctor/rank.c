#include "doctor/rank.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "runtime/job.h"
#include "wireup/number.h"
#include "wireup/report.h"

/* Enough for all pairs of 8 nodes, and to tell a bad node from a bad link among any number. */
enum { MOST_ROUNDS = 7 };

/* As the launcher numbers it, since wire-up may fail. */
static int own_rank;

void kn_record(const char *const *fields)
{
    printf(KN_RECORD_MARK "%s\t%d", *fields, own_rank);
    while (*++fields) {
        putchar('\t');
        for (const char *c = *fields; *c && c < *fields + 2000; c++)
            putchar(iscntrl((uint8_t)*c) ? ' ' : *c);
    }
    putchar('\n');
    fflush(stdout);
}

/* The circle method for round-robin pairings: the circle holds an odd number of ranks, and a rank
 * left over is paired with the one that would be idle. */
static int circle_of(int ranks)
{
    return ranks - 1 + ranks % 2;
}

int kn_round_count(int ranks)
{
    return KN_MIN(circle_of(ranks), MOST_ROUNDS);
}

int kn_round_partner(int ranks, int round, int rank)
{
    int circle = circle_of(ranks), idle = round * circle / kn_round_count(ranks);
    if (rank == circle)
        return idle;
    if (rank == idle)
        return circle < ranks ? circle : -1;
    return (2 * idle - rank + circle) % circle;
}

int64_t kn_rank_connect_timeout(void)
{
    bool is_set =
        kn_env(kn_settings[KOINE_CONNECT_TIME].name) || kn_setting_line(KOINE_CONNECT_TIME);
    return is_set ? kn_setting_duration(KOINE_CONNECT_TIME) : 5 * KN_SECOND;
}

/* In a child, so that the rank itself then loads the network libraries as any job does. */
static void examine_node(void)
{
    pid_t child = kn_must(fork(), "start a process");
    if (child == 0) {
        kn_rank_examine_node(kn_env_number("PMI_SIZE"));
        _exit(EXIT_SUCCESS);
    }
    int status;
    if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
        KN_RECORD("finding", "fault", "failed",
                  kn_pool_format("loading the libraries crashes (%s)", strsignal(WTERMSIG(status))),
                  "reinstall PMIx, UCX or libfabric, whichever crashes koine info there");
}

static bool is_left_out(char **pairs, int peer)
{
    const char *pair = kn_pool_format("%d-%d", KN_MIN(own_rank, peer), KN_MAX(own_rank, peer));
    while (*pairs && strcmp(*pairs, pair) != 0)
        pairs++;
    return *pairs;
}

static void measure_links(char **left_out)
{
    for (int round = 0; round < kn_round_count(kn_job.size); round++) {
        int peer = kn_round_partner(kn_job.size, round, kn_job.rank);
        if (peer >= 0 && !is_left_out(left_out, peer))
            kn_rank_measure_link(peer);
    }
}

static void check_protocol(void)
{
    const struct kn_wireup_probe_result *results;
    int count = kn_wireup_probe_results(&results);
    for (int i = 0; i < count && kn_env("PMIX_RANK"); i++)
        if (!results[i].chosen && strcmp(results[i].name, "pmix") == 0)
            KN_RECORD("finding", "warning", "launcher-mismatch",
                      kn_pool_format("srun offers PMIx, but %s", results[i].why.text),
                      "install libpmix on the nodes, or use srun --mpi=pmi2");
}

int kn_rank_run(char **arguments)
{
    bool measures = *arguments && strcmp(*arguments, "measure") == 0;
    own_rank = kn_env_number(measures ? "PMI_RANK" : "SLURM_PROCID");
    kn_setting_override(KOINE_EXPLAIN, "off");
    if (measures) {
        examine_node();
        kn_setting_override(KOINE_CONNECT_TIME,
                            kn_pool_format("%" PRId64 "ns", kn_rank_connect_timeout()));
    }
    kn_enter("koine doctor");
    kn_job_join();
    KN_RECORD("joined", kn_pool_format("%d", kn_job.size));
    if (measures)
        measure_links(arguments + 1);
    else
        check_protocol();
    KN_RECORD("done");
    kn_job_leave(false);
    kn_leave();
    return EXIT_SUCCESS;
}
