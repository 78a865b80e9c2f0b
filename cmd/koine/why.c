/* koine why: which job is meant by a process id, by a Slurm job id, or by nothing. */
#include <err.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/query_mailbox.h"
#include "commands.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "common/procfs.h"
#include "common/self.h"
#include "mailboxes.h"

/* With "JOB.STEP", this is how koine why runs itself on a node of a Slurm job. */
#define STEP_FLAG "--koine-step"

enum outcome { REPORTED, FAILED, NOT_FOUND };

static unsigned flags;

static enum outcome report(struct kn_mailbox_owners owners)
{
    return !owners.count ? NOT_FOUND : kn_mailbox_owners_ask(owners, flags) ? REPORTED : FAILED;
}

static _Noreturn void refuse_other_user(const char *what, uid_t owner)
{
    struct passwd *user = getpwuid(owner);
    kn_die("%s belongs to %s, and only a job's owner may ask it", what,
           user ? user->pw_name : kn_pool_format("user %u", owner));
}

static bool is_first_of_job(struct kn_mailbox_owners owners, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (owners.items[i].job == owners.items[index].job)
            return false;
    return true;
}

static enum outcome report_only_job(struct kn_mailbox_owners owners)
{
    struct kn_words rows = {0};
    for (size_t i = 0; i < owners.count; i++) {
        const struct kn_mailbox_owner *owner = &owners.items[i];
        if (is_first_of_job(owners, i))
            kn_words_add(
                &rows, kn_pool_format("  koine why %d  # size %d: %.60s", owner->pid, owner->ranks,
                                      kn_words_join(kn_procfs_words(owner->pid, "cmdline"), " ")));
    }
    if (rows.count > 1)
        kn_die("%zu jobs are running; choose one:\n%s", rows.count, kn_words_join(rows, "\n"));
    return report(owners);
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    return pid == ancestor || kn_procfs_child_above(pid, ancestor);
}

/* The process's own job, or else the jobs below it. */
static struct kn_mailbox_owners of_process(struct kn_mailbox_owners all, pid_t pid)
{
    const struct kn_mailbox_owner *own = NULL;
    for (size_t i = 0; i < all.count; i++)
        own = all.items[i].pid == pid ? &all.items[i] : own;
    struct kn_mailbox_owners chosen = {0};
    for (size_t i = 0; i < all.count; i++)
        if (own ? all.items[i].job == own->job : descends_from(all.items[i].pid, pid))
            KN_APPEND(chosen.items, chosen.count) = all.items[i];
    return chosen;
}

/* Any step whose name is not a number stands for the processes that srun did not start. */
static uint32_t step_number(const char *name)
{
    uint32_t number;
    return name && kn_number_parse(name, &number) ? number : UINT32_MAX;
}

static struct kn_mailbox_owners of_step(struct kn_mailbox_owners all, const char *job,
                                        const char *step)
{
    struct kn_mailbox_owners chosen = {0};
    for (size_t i = 0; i < all.count; i++) {
        struct kn_words environment = all.items[i].environment;
        const char *its_job = kn_words_value(environment, "SLURM_JOB_ID");
        if (!all.items[i].is_launcher && its_job && strcmp(its_job, job) == 0 &&
            step_number(kn_words_value(environment, "SLURM_STEP_ID")) == step_number(step))
            KN_APPEND(chosen.items, chosen.count) = all.items[i];
    }
    return chosen;
}

static struct kn_words output_lines(const char *command, bool *has_failed)
{
    struct kn_words lines = {0};
    FILE *stream = popen(command, "re");
    if (!stream)
        err(EXIT_FAILURE, "cannot run %s", command);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stream) > 0;)
        kn_words_add(&lines, kn_pool_text(line, strcspn(line, "\n")));
    free(line);
    *has_failed = pclose(stream) != 0;
    return lines;
}

/* A step with no ranks of Koine's prints nothing. Errors go to standard error. */
static enum outcome report_from_node(const char *job, const char *step, const char *nodes)
{
    bool has_failed;
    struct kn_words lines = output_lines(
        kn_pool_format(
            "exec srun --jobid=%s --overlap --immediate=20 --quiet --mpi=none --input=none -N1 -n1 "
            "--chdir=/ -w \"$(scontrol show hostnames %s | head -n 1)\" %s why %s %s " STEP_FLAG
            " %s",
            job, kn_word_quote(nodes), kn_word_quote(kn_self_path()),
            flags & KN_QUERY_JSON ? "--json" : "", flags & KN_QUERY_STACKS ? "--stacks" : "",
            kn_word_quote(kn_pool_format("%s.%s", job, step))),
        &has_failed);
    for (size_t i = 0; i < lines.count; i++)
        puts(lines.items[i]);
    return has_failed ? FAILED : lines.count ? REPORTED : NOT_FOUND;
}

/* Those of the allocation that this command runs in would mislead squeue and srun. */
static void forget_slurm_variables(void)
{
    struct kn_words own = kn_procfs_words(getpid(), "environ");
    for (size_t i = 0; i < own.count; i++)
        if (kn_word_matches(own.items[i], "SLURM_* SRUN_* SQUEUE_*") &&
            !kn_word_matches(own.items[i], "SLURM_CONF*"))
            unsetenv(strsep(&own.items[i], "="));
}

static enum outcome report_steps(struct kn_mailbox_owners all, const char *job,
                                 struct kn_words steps, const char *patterns)
{
    enum outcome outcome = NOT_FOUND;
    for (size_t i = 0; i < steps.count; i++) {
        struct kn_words fields = kn_words_split(steps.items[i], " ");
        uint32_t owner;
        if (fields.count != 3 || !kn_number_parse(fields.items[1], &owner) ||
            !kn_word_matches(fields.items[0], patterns))
            continue;
        if (owner != geteuid())
            refuse_other_user(kn_pool_format("the Slurm job %s", job), owner);
        const char *step = strrchr(fields.items[0], '.') + 1;
        enum outcome own = report(of_step(all, job, step));
        own = own == NOT_FOUND ? report_from_node(job, step, fields.items[2]) : own;
        outcome = KN_MIN(outcome, own);
    }
    return outcome;
}

static struct kn_words steps_of(const char *job)
{
    return output_lines(kn_pool_format("squeue -hs -j %s -o '%%i %%U %%N' 2>/dev/null", job),
                        &(bool){false});
}

/* A launcher in the batch script may have ranks of its own beside those of its step. */
static enum outcome report_slurm_job(struct kn_mailbox_owners all, uint32_t id)
{
    const char *job = kn_pool_format("%u", id);
    struct kn_words steps = steps_of(job);
    enum outcome outcome = report_steps(all, job, steps, "*.[0-9]*");
    return outcome == NOT_FOUND ? report_steps(all, job, steps, "*.batch *.interactive") : outcome;
}

static bool has_srun_below(pid_t ancestor)
{
    for (const pid_t *pid = kn_procfs_list(); *pid; pid++)
        if (kn_procfs_user(*pid) == geteuid() && kn_procfs_is_named(*pid, "srun") &&
            descends_from(*pid, ancestor))
            return true;
    return false;
}

/* The srun of a step that scontrol describes, or 0 if that is on another host. */
static pid_t srun_of(struct kn_words step)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct kn_words place = kn_words_split(kn_words_value(step, "SrunHost:Pid"), ".:");
    uint32_t pid;
    bool is_here = place.count > 1 && strcmp(place.items[0], strsep(&(char *){host}, ".")) == 0;
    return is_here && kn_number_parse(place.items[place.count - 1], &pid) ? (pid_t)pid : 0;
}

/* The ranks of srun are not below it, so Slurm must say which step it runs. */
static enum outcome report_sruns(struct kn_mailbox_owners all, pid_t pid)
{
    enum outcome outcome = NOT_FOUND;
    if (!has_srun_below(pid))
        return outcome;
    struct kn_words lines = output_lines("scontrol -o show step 2>/dev/null", &(bool){false});
    for (size_t i = 0; i < lines.count; i++) {
        struct kn_words step = kn_words_split(lines.items[i], " ");
        struct kn_words id = kn_words_split(kn_words_value(step, "StepId"), ".");
        pid_t srun = srun_of(step);
        /* An srun has one child, of the same name. */
        if (!srun || id.count != 2 || !(descends_from(srun, pid) || srun == kn_procfs_parent(pid)))
            continue;
        /* The step's id would name an array, and not the element's own job. */
        const char *job = strchr(id.items[0], '_')
                              ? kn_words_value(kn_procfs_words(srun, "environ"), "SLURM_JOB_ID")
                              : id.items[0];
        uint32_t number;
        if (!job || !kn_number_parse(job, &number))
            continue;
        enum outcome own =
            report_steps(all, job, steps_of(job), kn_pool_format("*.%s", id.items[1]));
        outcome = KN_MIN(outcome, own);
    }
    return outcome;
}

static enum outcome report_number(struct kn_mailbox_owners all, const char *text, bool is_slurm_job)
{
    uint32_t number;
    if (!kn_number_parse(text, &number) || !number)
        kn_die("\"%s\" is not a process id or a Slurm job id", text);
    enum outcome outcome = is_slurm_job ? NOT_FOUND : report_only_job(of_process(all, number));
    forget_slurm_variables();
    outcome = outcome == NOT_FOUND && !is_slurm_job ? report_sruns(all, (pid_t)number) : outcome;
    outcome = outcome == NOT_FOUND ? report_slurm_job(all, number) : outcome;
    if (outcome != NOT_FOUND)
        return outcome;
    if (is_slurm_job)
        kn_die("no Slurm job %s is running a program on Koine", text);
    uid_t owner = kn_procfs_user(number);
    if (owner == (uid_t)-1)
        kn_die("no process or Slurm job %s is running a program on Koine", text);
    if (owner != geteuid())
        refuse_other_user(kn_pool_format("process %s", text), owner);
    kn_die("neither process %s nor one below it is a rank that has called Koine's MPI_Init", text);
}

int kn_command_why(char **arguments)
{
    const char *target = NULL;
    bool is_slurm_job = false, is_step = false;
    for (; *arguments; arguments++) {
        if (kn_word_matches(*arguments, "--json -json"))
            flags |= KN_QUERY_JSON;
        else if (kn_word_matches(*arguments, "--stacks -stacks"))
            flags |= KN_QUERY_STACKS;
        else if (kn_word_matches(*arguments, "--job -job"))
            is_slurm_job = true;
        else if (strcmp(*arguments, STEP_FLAG) == 0)
            is_step = true;
        else if (target || **arguments == '-')
            kn_die("why does not take \"%s\"; see koine why --help", *arguments);
        else
            target = *arguments;
    }
    if (!target && (is_slurm_job || is_step))
        kn_die("--job needs a Slurm job id");

    struct kn_mailbox_owners all = kn_mailbox_owners_find();
    if (is_step) {
        char *step = kn_pool_copy(target);
        const char *job = strsep(&step, ".");
        return report(of_step(all, job, step)) == FAILED;
    }
    enum outcome outcome = target ? report_number(all, target, is_slurm_job) : report_only_job(all);
    if (outcome == NOT_FOUND)
        kn_die("you have no job on this machine that has called Koine's MPI_Init; for one on other "
               "nodes, give its Slurm job id");
    return outcome == FAILED;
}
