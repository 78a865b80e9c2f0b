#include "wireup/choice.h"

#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "wireup/ancestors.h"
#include "wireup/pmi/agent.h"
#include "wireup/pmi/connection.h"
#include "wireup/report.h"
#include "wireup/slurm/step.h"

/* One launcher runs within another's job, so the likelier inner one comes first. */
static const struct kn_launch_protocol *const protocols[] = {
    &kn_launch_protocol_pmi, &kn_launch_protocol_pmi2, &kn_launch_protocol_pmix,
    &kn_launch_protocol_slurm, &kn_launch_protocol_alone};
enum { PROTOCOLS = KN_LENGTH(protocols) };

static struct kn_wireup_probe_result results[PROTOCOLS];
static int result_count;
static const struct kn_launch_protocol *in_use;

int kn_wireup_probe_results(const struct kn_wireup_probe_result **list)
{
    *list = results;
    return result_count;
}

static bool accepts(const struct kn_launch_protocol *protocol)
{
    struct kn_wireup_probe_result *result = &results[result_count++];
    result->name = protocol->name;
    result->chosen = protocol->probe(&result->why);
    return result->chosen;
}

static int choose_named(const char *name, const struct kn_launch_protocol **chosen)
{
    for (int i = 0; i < PROTOCOLS; i++) {
        if (strcasecmp(name, protocols[i]->name) != 0)
            continue;
        *chosen = protocols[i];
        if (accepts(protocols[i]))
            return MPI_SUCCESS;
        if (!kn_is_inherited_from_rank(protocols[i]->identity))
            return kn_fail(MPI_ERR_OTHER, "KOINE_WIREUP is '%s', but %s", name,
                           results[0].why.text);
        *chosen = &kn_launch_protocol_alone;
        return MPI_SUCCESS;
    }
    return kn_fail(MPI_ERR_OTHER, "KOINE_WIREUP is '%s'; give pmi, pmi2, pmix, slurm or alone",
                   name);
}

static bool is_announced(const struct kn_launch_protocol *protocol)
{
    const char *const *name = protocol->identity;
    while (*name && !kn_env(*name))
        name++;
    return *name;
}

/* The message gives the reason why this process may not run alone, and then why each protocol whose
 * variables are set has declined. */
static int fail_to_choose(void)
{
    kn_describe_fault("%s", results[PROTOCOLS - 1].why.text);
    for (int i = 0; i < PROTOCOLS - 1; i++)
        if (is_announced(protocols[i]) && protocols[i] != &kn_launch_protocol_pmi2)
            kn_describe_fault("%s; %s: %s", kn_fault(), results[i].name, results[i].why.text);
    return kn_fail(MPI_ERR_OTHER, "%s. Use %s, or set KOINE_WIREUP=alone to run separate copies",
                   kn_fault(), kn_env("SLURM_STEP_ID") ? "srun --mpi=pmi2" : "Koine's mpiexec");
}

static int choose_first(const struct kn_launch_protocol **chosen)
{
    for (int i = 0; i < PROTOCOLS; i++) {
        *chosen = protocols[i];
        if (accepts(protocols[i]))
            return MPI_SUCCESS;
    }
    return fail_to_choose();
}

/* A wrapper that removes only the launcher's variables means the program to run alone. */
static bool has_emptied_environment(void)
{
    for (int i = 0; i < PROTOCOLS; i++)
        if (is_announced(protocols[i]))
            return false;
    return !kn_env(KN_AGENT_VARIABLE);
}

static void end_step(int status, const char *message)
{
    if (kn_step_offers_pmi() && kn_step_has_other_tasks() && !kn_step_is_at_prompt())
        kn_step_end();
}

int kn_launch_protocol_choose(const struct kn_launch_protocol **chosen)
{
    const char *name = kn_setting_text(KOINE_WIREUP);
    const struct kn_launch_protocol *protocol;
    result_count = 0;
    if (!*name && has_emptied_environment())
        kn_pmi_recover_variables();
    int result = *name ? choose_named(name, &protocol) : choose_first(&protocol);
    if (result != MPI_SUCCESS) {
        kn_let_rank_0_report(kn_parse_number(kn_env("PMI_RANK") ?: kn_env("PMI_ID") ?: kn_env("PMIX_RANK") ?: ""));
        kn_log_join_job((struct kn_log_hooks){.rank = -1, .abort = end_step});
        return result;
    }
    for (int i = 0; i < PROTOCOLS && protocol != &kn_launch_protocol_alone; i++)
        kn_export_to_descendants(protocols[i]->identity);
    *chosen = in_use = protocol;
    return MPI_SUCCESS;
}

const char *kn_wireup_protocol(void)
{
    return in_use->name;
}

const char *kn_wireup_launcher_title(void)
{
    if (in_use == &kn_launch_protocol_alone)
        return "none";
    if (kn_job.mpiexec_fd >= 0)
        return "Koine's mpiexec";
    if (in_use == &kn_launch_protocol_slurm || kn_step_offers_pmi())
        return "srun";
    if (in_use == &kn_launch_protocol_pmix)
        return kn_env("OMPI_COMM_WORLD_SIZE") ? "Open MPI's mpirun" : "a PMIx server";
    return kn_env("MPI_LOCALNRANKS") ? "Hydra's mpiexec" : "a PMI server";
}

bool kn_wireup_inspect(int place, struct kn_wireup_probe_result *result)
{
    if (place >= PROTOCOLS)
        return false;
    *result = (struct kn_wireup_probe_result){protocols[place]->name, true, {"built in"}};
    if (protocols[place]->inspect)
        result->chosen = protocols[place]->inspect(&result->why);
    return true;
}
