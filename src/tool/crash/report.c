/* A stack's number is a hash of its title and sites. Each rank that fails shows its number in the
 * node's shared memory, and the first to enter a number in the node's table prints that stack: on
 * standard error, or through Koine's mpiexec, which merges the nodes (base/crash_report.h).
 *
 * Where the job outlives a crash, the others learn of it only when the rank has died. So that rank
 * waits for nobody, and a number stays in the table only while its stack is being resolved. */
#include "tool/crash/report.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/log.h"
#include "base/rank_list.h"
#include "node/node.h"
#include "tool/crash/resolver.h"
#include "wireup/proof.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

/* For the other ranks to come to the same fault, before the job is ended. */
#define GATHERING_TIME (100 * KN_MILLISECOND)

enum { REPORT_BYTES = KN_STACK_TEXT_BYTES + 1024 };

/* Takes the place of a rank's number, so that no later report lists it again. */
enum { IS_LISTED = 1 };

static uint64_t number_of(const struct kn_crash *crash)
{
    uint64_t number = kn_hash_text(0, crash->title);
    for (int i = 0; i < crash->trace.count; i++)
        number = kn_hash_text(number, crash->trace.sites[i]);
    return KN_MAX(number, IS_LISTED + 1);
}

/* The request ends with a field whose value is `text`. */
static bool tell_mpiexec(const char *request, const char *text)
{
    static char line[3 * REPORT_BYTES + 128];
    const int fd = kn_job.mpiexec_fd;
    char *end = stpcpy(line, request);
    end = stpcpy(kn_escape_to(end, text), "\n");
    return fd >= 0 && kn_stream_write(fd, line, end - line, kn_running_time() + KN_SECOND);
}

static void announce(const struct kn_crash *crash, uint64_t number)
{
    char request[128];
    snprintf(request, sizeof request,
             "cmd=failing stack=%" PRIx64 " signal=%d exitcode=%d escaped=1 printed=", number,
             crash->signal_number, crash->message ? crash->status : 0);
    tell_mpiexec(request, crash->message ?: "");
}

static bool is_survived(const struct kn_crash *crash)
{
    return kn_job.tolerates_failures && crash->signal_number;
}

static void remove_from_table(uint64_t number)
{
    for (int i = 0; i < KN_MOST_STACKS; i++)
        atomic_compare_exchange_strong(&kn_node->stacks[i], &(uint64_t){number}, 0);
}

static bool is_first_with(uint64_t number)
{
    for (int i = 0; i < KN_MOST_STACKS; i++) {
        uint64_t present = 0;
        if (atomic_compare_exchange_strong(&kn_node->stacks[i], &present, number))
            return true;
        if (present == number)
            break;
    }
    return false;
}

static bool have_all_failed(void)
{
    for (int local = 0; local < kn_job.local_size; local++)
        if (!kn_node->processes[local].stack)
            return false;
    return kn_job.nodes == 1;
}

/* A reader that stalls must not keep the rank alive. */
static void write_to_standard_error(const char *text)
{
    const int64_t deadline = kn_running_time() + KN_SECOND;
    for (size_t left = strlen(text); left && kn_stream_wait(STDERR_FILENO, POLLOUT, deadline);) {
        const ssize_t written = write(STDERR_FILENO, text, KN_MIN(left, PIPE_BUF));
        if (written <= 0)
            return;
        text += written;
        left -= written;
    }
    kn_let_launcher_read();
}

static void print_for_node(uint64_t number, const char *report)
{
    static char text[REPORT_BYTES + 256];
    struct kn_rank_list ranks = {0};
    for (int local = 0; local < kn_job.local_size; local++)
        if (atomic_compare_exchange_strong(&kn_node->processes[local].stack, &(uint64_t){number},
                                           IS_LISTED))
            kn_rank_list_add(&ranks, kn_job_local_peer(local), kn_job_local_peer(local));
    /* Another report with that stack has listed this rank too. */
    if (!ranks.count)
        return;
    snprintf(text, sizeof text, "koine: %s %s", kn_rank_list_text(&ranks), report);
    write_to_standard_error(text);
}

static void print(const struct kn_crash *crash, uint64_t number)
{
    static char report[REPORT_BYTES];
    const int64_t start = kn_now();
    struct utsname system;
    uname(&system);
    char *end = report + sprintf(report, "%s\n", crash->title);
    if (*crash->detail)
        end += sprintf(end, "  rank %d on %s %s\n", kn_job.rank, system.nodename, crash->detail);
    kn_resolve_trace(&crash->trace, end);
    if (is_survived(crash))
        remove_from_table(number);
    while (!is_survived(crash) && !have_all_failed() && kn_now() - start < GATHERING_TIME)
        poll(NULL, 0, 5);

    char request[64];
    snprintf(request, sizeof request, "cmd=stack stack=%" PRIx64 " escaped=1 text=", number);
    if (!tell_mpiexec(request, report))
        print_for_node(number, report);
}

void kn_crash_print(const struct kn_crash *crash)
{
    const int64_t deadline = kn_running_time() + (KN_REPORTING_SECONDS - 1) * KN_SECOND;
    const uint64_t number = number_of(crash);
    announce(crash, number);
    kn_own_process_block->stack = number;
    if (is_survived(crash)) {
        if (is_first_with(number))
            print(crash, number);
        return;
    }
    /* Counted first, so that a rank which finds the number in the table also waits. */
    kn_node->printing_ranks++;
    if (is_first_with(number))
        print(crash, number);
    kn_node->printing_ranks--;
    while (kn_node->printing_ranks && kn_running_time() < deadline)
        poll(NULL, 0, 5);
}
