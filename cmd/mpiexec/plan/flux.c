#include "plan/flux.h"

#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "plan/command_output.h"
#include "plan/host_range.h"

#define RESOURCES "flux resource list"

/* The numbers of "core3" or "core[0-3,8]", given "core". */
static struct kn_words numbers_of(const char *text, const char *name)
{
    if (strncmp(text, name, strlen(name)) != 0)
        return (struct kn_words){0};
    return kn_host_range_expand(text + strlen(name), KN_MOST_HOSTS, RESOURCES);
}

/* Takes "rank[0-1]/core[0-3],gpu0". */
static void count_cores(const char *group, uint32_t *cores_of_rank, size_t rank_count)
{
    struct kn_words sides = kn_words_split(group, "/");
    struct kn_words ranks =
        sides.count == 2 ? numbers_of(sides.items[0], "rank") : (struct kn_words){0};
    if (!ranks.count)
        kn_die(RESOURCES ": \"%.60s\" is not a set such as rank[0-1]/core[0-3]", group);
    struct kn_words kinds = kn_host_range_split(sides.items[1]);
    size_t cores = 0;
    for (size_t i = 0; i < kinds.count; i++)
        cores += numbers_of(kinds.items[i], "core").count;
    for (size_t i = 0; i < ranks.count; i++) {
        uint32_t rank;
        if (!kn_number_parse(ranks.items[i], &rank) || rank >= rank_count)
            kn_die(RESOURCES ": the instance has no rank %.60s", ranks.items[i]);
        cores_of_rank[rank] = (uint32_t)cores;
    }
}

static const char *find_objection(struct kn_words *answers)
{
    if (kn_env("FLUX_JOB_ID"))
        return "this is one task of a Flux job, which has only its own host";
    *answers =
        kn_command_output("flux getattr security.owner && flux getattr hostlist && " RESOURCES
                          " -s up -no '{rlist}'");
    uint32_t owner;
    if (answers->count < 3 || !kn_number_parse(answers->items[0], &owner))
        return "FLUX_URI is set, but the flux command names no hosts";
    /* The system's instance has the whole cluster. */
    return owner == getuid() ? NULL : "the instance of FLUX_URI belongs to another user";
}

void kn_flux_read(struct kn_allocation *allocation, const char *variable)
{
    struct kn_words answers = {0}, names = {0};
    allocation->passed_over = find_objection(&answers);
    if (allocation->passed_over)
        return;
    struct kn_words patterns = kn_host_range_split(answers.items[1]);
    for (size_t i = 0; i < patterns.count; i++)
        kn_words_extend(&names, kn_host_range_expand(patterns.items[i], KN_MOST_HOSTS - names.count,
                                                     "flux getattr hostlist"));
    uint32_t *cores = kn_pool_alloc(names.count, sizeof *cores);
    for (size_t line = 2; line < answers.count; line++) {
        struct kn_words groups = kn_words_split(answers.items[line], KN_BLANKS);
        for (size_t i = 0; i < groups.count; i++)
            count_cores(groups.items[i], cores, names.count);
    }
    for (size_t rank = 0; rank < names.count; rank++) {
        if (!cores[rank])
            continue;
        kn_hosts_add(&allocation->hosts, names.items[rank], (struct kn_host){.slots = cores[rank]},
                     (struct kn_hosts){0}, variable);
        kn_nodes_add(&allocation->nodes, names.items[rank], kn_pool_format("%zu", rank));
    }
}
