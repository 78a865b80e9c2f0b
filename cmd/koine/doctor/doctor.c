/* koine doctor: runs a real job on the hosts that mpiexec would use, and lists what is wrong. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "child.h"
#include "commands.h"
#include "common/pool.h"
#include "common/self.h"
#include "doctor/rank.h"
#include "doctor/results.h"

enum { STATUS_FAULT = 1, STATUS_USAGE = 2 };

static bool is_within_slurm;

static struct kn_words mpiexec_with(const char *before, struct kn_words flags, const char *after)
{
    struct kn_words command = {0};
    kn_words_add(&command, kn_pool_format("%s/bin/mpiexec", kn_self_prefix()));
    kn_words_extend(&command, kn_words_split(before, " "));
    kn_words_extend(&command, flags);
    kn_words_extend(&command, kn_words_split(after, " "));
    return command;
}

/* From lines such as "rank 0 on n1: CPUs 0-3: true". */
static void plan(struct kn_words flags, const char *placement)
{
    struct kn_words lines = {0}, command = mpiexec_with("-dry-run", flags, placement);
    kn_words_add(&command, "true");
    if (!kn_child_run(command, 60 * KN_SECOND, &lines)) {
        const char *refusal = kn_words_join(lines, "\n");
        errx(STATUS_USAGE, "%s",
             strstr(refusal, "--allow-under-srun") ? "doctor starts its own job, so run it once: "
                                                     "inside salloc or sbatch, and without srun"
                                                   : refusal);
    }
    struct kn_table seen = {0};
    kn_results.hosts = (struct kn_words){0};
    for (size_t i = 0; i < lines.count; i++) {
        struct kn_words words = kn_words_split(lines.items[i], " ");
        is_within_slurm |= strcmp(lines.items[i], "allocation: Slurm") == 0;
        if (words.count < 5 || strcmp(words.items[0], "rank") != 0)
            continue;
        if (!kn_word_matches(lines.items[i], "*:?true"))
            errx(STATUS_USAGE,
                 "doctor takes only mpiexec's flags; name hosts with --hosts or --hostfile");
        char *host = kn_pool_text(words.items[3], strlen(words.items[3]) - 1);
        kn_words_add(&kn_results.hosts, host);
        kn_table_put(&seen, host, host);
    }
    kn_results.nodes = seen.count;
    if (!kn_results.nodes)
        errx(STATUS_USAGE, "these flags leave mpiexec no job to run");
}

int kn_command_doctor(char **arguments)
{
    if (*arguments && strcmp(*arguments, KN_RANK_FLAG) == 0)
        return kn_rank_run(arguments + 1);
    bool as_json = false;
    struct kn_words flags = {0};
    for (; *arguments; arguments++) {
        if (kn_word_matches(*arguments, "--json -json"))
            as_json = kn_progress_is_only_for_terminal = true;
        else
            kn_words_add(&flags, *arguments);
    }
    const char *placement = "-ppn 1";
    plan(flags, placement);
    if (kn_results.hosts.count == 1)
        plan(flags, placement = "-ppn 2");
    if (kn_results.hosts.count == 1)
        errx(STATUS_USAGE, "these flags allow one rank, and doctor needs two");
    kn_results_plan_links();

    kn_progress_show("Starting ranks", 0, kn_results.hosts.count);
    struct kn_words mpiexec = mpiexec_with("", flags, placement);
    bool works = kn_results_measure(mpiexec);
    /* A link that was only busy for a moment recovers. */
    for (int again = 0; again < 2 && works && kn_results_has_slow_link(); again++)
        works = kn_results_measure(mpiexec);
    if (works && is_within_slurm)
        kn_results_try_srun();
    kn_progress_show(NULL, 0, 0);
    kn_results_diagnose();
    (as_json ? kn_results_print_json : kn_results_print)();
    return kn_results.finding_count && kn_results.findings[0].is_fault ? STATUS_FAULT
                                                                       : EXIT_SUCCESS;
}
