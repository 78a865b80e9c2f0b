#include "wireup/choice.h"

#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "wireup/ancestors.h"
#include "wireup/pmi/agent.h"
#include "wireup/pmi/server.h"
#include "wireup/report.h"
#include "wireup/slurm/step.h"

/* One launcher runs within another's job, so the likelier inner one comes first. */
static const struct kn_launcher *const launchers[] = {
    &kn_launcher_pmi, &kn_launcher_pmi2, &kn_launcher_pmix, &kn_launcher_slurm, &kn_launcher_alone};
enum { LAUNCHERS = KN_LENGTH(launchers) };

static struct kn_wireup_verdict verdicts[LAUNCHERS];
static int verdict_count;
static const struct kn_launcher *in_use;

int kn_wireup_verdicts(const struct kn_wireup_verdict **list)
{
    *list = verdicts;
    return verdict_count;
}

static bool accepts(const struct kn_launcher *launcher)
{
    struct kn_wireup_verdict *verdict = &verdicts[verdict_count++];
    verdict->name = launcher->name;
    verdict->chosen = launcher->probe(&verdict->why);
    return verdict->chosen;
}

static int choose_named(const char *name, const struct kn_launcher **chosen)
{
    for (int i = 0; i < LAUNCHERS; i++) {
        if (strcasecmp(name, launchers[i]->name) != 0)
            continue;
        *chosen = launchers[i];
        if (accepts(launchers[i]))
            return MPI_SUCCESS;
        if (!kn_is_inherited_from_rank(launchers[i]->identity))
            return kn_fail(MPI_ERR_OTHER, "KOINE_WIREUP is '%s', but %s", name,
                           verdicts[0].why.text);
        *chosen = &kn_launcher_alone;
        return MPI_SUCCESS;
    }
    return kn_fail(MPI_ERR_OTHER, "KOINE_WIREUP is '%s'; give pmi, pmi2, pmix, slurm or alone",
                   name);
}

static bool is_announced(const struct kn_launcher *launcher)
{
    const char *const *name = launcher->identity;
    while (*name && !kn_env(*name))
        name++;
    return *name;
}

/* The last reason, that of running alone, shows that there are other ranks; the launcher whose
 * variables are set says why they cannot be reached. */
static int fail_to_choose(void)
{
    kn_describe_fault("%s", verdicts[LAUNCHERS - 1].why.text);
    for (int i = 0; i < LAUNCHERS - 1; i++)
        if (is_announced(launchers[i]) && launchers[i] != &kn_launcher_pmi2)
            kn_describe_fault("%s; %s: %s", kn_fault(), verdicts[i].name, verdicts[i].why.text);
    return kn_fail(MPI_ERR_OTHER, "%s. Use %s, or set KOINE_WIREUP=alone to run separate copies",
                   kn_fault(), kn_env("SLURM_STEP_ID") ? "srun --mpi=pmi2" : "Koine's mpiexec");
}

static int choose_first(const struct kn_launcher **chosen)
{
    for (int i = 0; i < LAUNCHERS; i++) {
        *chosen = launchers[i];
        if (accepts(launchers[i]))
            return MPI_SUCCESS;
    }
    return fail_to_choose();
}

/* A wrapper that removes only the launcher's variables means the program to run alone. */
static bool has_emptied_environment(void)
{
    for (int i = 0; i < LAUNCHERS; i++)
        if (is_announced(launchers[i]))
            return false;
    return !kn_env(KN_AGENT_VARIABLE);
}

static void end_step(int status, const char *message)
{
    if (kn_step_offers_pmi() && kn_step_has_other_tasks() && !kn_step_is_at_prompt())
        kn_step_end();
}

int kn_launcher_choose(const struct kn_launcher **chosen)
{
    const char *name = kn_setting_text(KOINE_WIREUP);
    const struct kn_launcher *launcher;
    verdict_count = 0;
    if (!*name && has_emptied_environment())
        kn_pmi_recover_variables();
    int result = *name ? choose_named(name, &launcher) : choose_first(&launcher);
    if (result != MPI_SUCCESS) {
        kn_give_way_to_rank_0(kn_parse_number(kn_env("PMI_RANK") ?: kn_env("PMI_ID") ?: kn_env("PMIX_RANK") ?: ""));
        kn_log_join_job((struct kn_log_hooks){.rank = -1, .abort = end_step});
        return result;
    }
    for (int i = 0; i < LAUNCHERS && launcher != &kn_launcher_alone; i++)
        kn_bequeath(launchers[i]->identity);
    *chosen = in_use = launcher;
    return MPI_SUCCESS;
}

const char *kn_wireup_protocol(void)
{
    return in_use->name;
}

const char *kn_wireup_launcher_title(void)
{
    if (in_use == &kn_launcher_alone)
        return "none";
    if (kn_job.mpiexec_fd >= 0)
        return "Koine's mpiexec";
    if (in_use == &kn_launcher_slurm || kn_step_offers_pmi())
        return "srun";
    if (in_use == &kn_launcher_pmix)
        return kn_env("OMPI_COMM_WORLD_SIZE") ? "Open MPI's mpirun" : "a PMIx server";
    return kn_env("MPI_LOCALNRANKS") ? "Hydra's mpiexec" : "a PMI server";
}

bool kn_wireup_inspect(int place, struct kn_wireup_verdict *verdict)
{
    if (place >= LAUNCHERS)
        return false;
    *verdict = (struct kn_wireup_verdict){launchers[place]->name, true, {"built in"}};
    if (launchers[place]->inspect)
        verdict->chosen = launchers[place]->inspect(&verdict->why);
    return true;
}
