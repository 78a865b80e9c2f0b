/* An MPI that finds no server of its own protocol starts a singleton, and reports success. Only the
 * environment reaches every such library: one that is linked statically, loaded late, or in a
 * process without LD_AUDIT. Each variable here is read only on the way to a singleton, or is set
 * anew by any launcher that could serve the library. */
#include "common/singletons.h"

#include <string.h>

#include "base/settings.h"
#include "common/pool.h"
#include "wireup/number.h"

static const struct blocker {
    /* Set by a launcher that does serve the library. */
    const char *served_if;
    const char *variable;
} blockers[] = {
    /* Open MPI 4 reads this file before it starts a singleton, and prints the name if it cannot. */
    {"PMIX_RANK", "OMPI_MCA_ess_singleton_server=file:/dev/null/ This rank has loaded Open MPI, "
                  "which finds no PMIx server and would run alone. Let it load Koine's library "
                  "(dynamic linking, KOINE_REDIRECT=on, LD_AUDIT kept), or use Open MPI's mpirun."},
    /* libpmix, which serves Open MPI 5 and some builds of MPICH, refuses a namespace that comes
     * without a rank. */
    {"PMIX_RANK", "PMIX_NAMESPACE=no-PMIx-server-under-this-launcher"},
    /* MPICH 5 would take that namespace as a second launcher, and refuse to choose. */
    {"PMIX_RANK", "MPIR_CVAR_PMI_VERSION=1"},
    /* MPICH's own client refuses an address without a port, and prints it. */
    {"PMI_FD", "PMI_PORT=no-PMI-server-under-this-launcher"},
};

static bool is_blocker(const char *variable)
{
    for (size_t i = 0; i < KN_LENGTH(blockers); i++)
        if (strcmp(variable, blockers[i].variable) == 0)
            return true;
    return false;
}

/* Those of an outer job. */
static void remove_blockers(struct kn_words *environment)
{
    size_t kept = 0;
    for (size_t i = 0; i < environment->count; i++)
        if (!is_blocker(environment->items[i]))
            environment->items[kept++] = environment->items[i];
    if (kept < environment->count)
        environment->items[environment->count = kept] = NULL;
}

static bool has_other_ranks(struct kn_words environment)
{
    const char *wireup = kn_words_value(environment, kn_settings[KOINE_WIREUP].name);
    if (strcasecmp(wireup ?: kn_setting_text(KOINE_WIREUP), "alone") == 0)
        return false;
    /* An inner launcher's size comes before an outer one's. */
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < KN_LENGTH(sizes); i++) {
        int size = kn_parse_number(kn_words_value(environment, sizes[i]) ?: "");
        if (size > 0)
            return size > 1;
    }
    /* Hydra's -pmi-port and a bare PMIx server give no size. */
    return kn_words_value(environment, "PMI_ID") || kn_words_value(environment, "PMIX_RANK");
}

void kn_forbid_singletons(struct kn_words *environment)
{
    remove_blockers(environment);
    if (!has_other_ranks(*environment))
        return;
    for (const struct blocker *blocker = blockers; blocker < blockers + KN_LENGTH(blockers);
         blocker++) {
        const char *name = kn_word_name(blocker->variable);
        if (!kn_words_value(*environment, blocker->served_if) &&
            !kn_words_value(*environment, name))
            kn_words_add(environment, blocker->variable);
    }
}
