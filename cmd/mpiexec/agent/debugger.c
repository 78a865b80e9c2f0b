#include "agent/debugger.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/reports.h"
#include "common/number.h"
#include "common/procfs.h"

static void report(const struct kn_rank *first, size_t count, uint32_t held)
{
    struct kn_bytes body = {0};
    for (const struct kn_rank *rank = first; rank < first + count; rank++) {
        kn_bytes_put_number(&body, rank->number);
        kn_bytes_put_number(&body, (uint32_t)rank->mpi_pid);
        kn_bytes_put_text(&body, rank > first && rank->file == rank[-1].file ? NULL : rank->file);
    }
    kn_agent_report_on(first, KN_REPORT_PROCESSES, held, kn_view_of_bytes(&body));
    kn_bytes_free(&body);
}

void kn_agent_report_processes(const struct kn_local_world *local)
{
    if (!local->id)
        report(local->ranks, local->rank_count, 0);
}

void kn_agent_note_mpi_process(struct kn_rank *rank, const char *pid)
{
    uint32_t number;
    /* In a container with process ids of its own, the number means nothing here. */
    if (rank->local->id || !rank->pid || !kn_number_parse(pid, &number) ||
        ((pid_t)number != rank->pid && kn_procfs_child_above((pid_t)number, getpid()) != rank->pid))
        return;
    char link[32], file[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%u/exe", number);
    /* By name, since stat() is slow on a parallel file system. */
    if (readlink(link, file, sizeof file - 1) < 0 ||
        ((pid_t)number == rank->mpi_pid && strcmp(basename(file), basename(rank->file)) == 0))
        return;
    rank->mpi_pid = (pid_t)number;
    rank->file = kn_pool_copy_to(&rank->local->pool, file);
    report(rank, 1, 0);
}

void kn_agent_report_held(const struct kn_rank *rank)
{
    report(rank, 1, 1);
}
