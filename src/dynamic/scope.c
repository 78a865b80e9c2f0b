#include "dynamic/scope.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/batch.h"
#include "base/settings.h"
#include "dynamic/mpiexec.h"
#include "wireup/proof.h"

static int read_settings(enum kn_name_scope *scope)
{
    static const char *const words[] = {"job", "allocation", "user"};
    const char *text = kn_setting_text(KOINE_NAME_SCOPE);
    /* A folder in koine.conf is the site's choice for all runs, so it does not widen the scope. */
    bool has_own_folder =
        *kn_setting_text(KOINE_NAME_DIRECTORY) && !kn_setting_line(KOINE_NAME_DIRECTORY);
    *scope = has_own_folder ? KN_NAMES_USER : KN_NAMES_ALLOCATION;
    for (size_t i = 0; i < KN_LENGTH(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *scope = (enum kn_name_scope)i;
            return MPI_SUCCESS;
        }
    }
    return *text ? kn_fail(MPI_ERR_ARG,
                           "KOINE_NAME_SCOPE is '%.100s'; give job, allocation or user", text)
                 : MPI_SUCCESS;
}

/* Open MPI also takes a number, or yes. */
static bool is_true(const char *text)
{
    return strtol(text, NULL, 10) || strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0;
}

/* The keys are Open MPI's. */
int kn_name_scope_of(const struct kn_info *info, enum kn_name_scope *scope)
{
    const char *range = kn_info_find(info, "range"),
               *global = kn_info_find(info, "ompi_global_scope"),
               *order = kn_info_find(info, "ompi_lookup_order");
    if (range && strcasecmp(range, "session") != 0 && strcasecmp(range, "nspace") != 0)
        return kn_fail(MPI_ERR_INFO_VALUE, "range is '%.100s'; give nspace or session", range);
    if (!range && !global && !order)
        return read_settings(scope);
    bool is_wide = range    ? strcasecmp(range, "session") == 0
                   : global ? is_true(global)
                            : strcasestr(order, "global") != NULL;
    *scope = is_wide ? KN_NAMES_GLOBAL : KN_NAMES_JOB;
    return MPI_SUCCESS;
}

uint64_t kn_allocation_id(void)
{
    const char *const *variable = kn_batch_job_variables();
    if (!variable)
        return 0;
    uint64_t hash = kn_hash_text(0, *variable);
    for (; *variable; variable++)
        hash = kn_hash_text(hash, kn_env(*variable) ?: "");
    return hash | 1;
}

static struct kn_job_family parents;

struct kn_job_family kn_job_family(void)
{
    return parents.id ? parents : (struct kn_job_family){kn_job.id, kn_mpiexec_is_launcher()};
}

const char *kn_job_family_write(char text[KN_FAMILY_TEXT_BYTES])
{
    struct kn_job_family family = kn_job_family();
    snprintf(text, KN_FAMILY_TEXT_BYTES, "%016" PRIx64 "%c", family.id,
             family.is_under_mpiexec ? '+' : '-');
    return text;
}

void kn_job_family_join(const char *text)
{
    char *end;
    parents.id = strtoull(text, &end, 16);
    parents.is_under_mpiexec = *end == '+';
}
