/* The choice among libfabric's providers. */
#include "transport/ofi/provider.h"

#include "base/memory.h"
#include "base/settings.h"

#define SEPARATORS "^, \t\r\n"
#define ON(network) (1U << KN_NETWORK_##network)

enum { MOST_NAMES = 32 };

struct names {
    int count;
    const char *list[MOST_NAMES];
};

/* For each network, the better come first. */
static const struct kn_ofi_provider providers[] = {
    {"cxi", ON(SLINGSHOT), .has_rails = true, .prefers_tags = true, .offloads_atomics = true,
     .has_gpu_rdma = true, .times_out = true},
    {"efa", ON(EFA), .has_rails = true, .has_gpu_rdma = true, .times_out = true},
    {"psm2", ON(OMNI_PATH), .prefers_tags = true, .reads_job_key = true},
    {"opx", ON(OMNI_PATH), .prefers_tags = true, .reads_job_key = true},
    {"verbs", ON(INFINIBAND) | ON(ROCE) | ON(IWARP) | ON(OMNI_PATH), .drives_any_device = true,
     .has_rails = true, .has_gpu_rdma = true, .times_out = true},
    {"psm3", ON(INFINIBAND) | ON(ROCE) | ON(IWARP), .drives_any_device = true, .prefers_tags = true,
     .reads_job_key = true, .has_gpu_rdma = true},
};

/* "tcp;ofi_rxm" is tcp with a layer on top. */
static bool have_same_core(const char *one, const char *other)
{
    size_t length = strcspn(one, ";");
    return strcspn(other, ";") == length && strncasecmp(one, other, length) == 0;
}

static bool has_name(const struct names *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (have_same_core(names->list[i], name))
            return true;
    return false;
}

static void add_name(struct names *names, const char *name)
{
    if (names->count < MOST_NAMES && !has_name(names, name))
        names->list[names->count++] = name;
}

/* Adds the names that are in the filter, or those that are not. */
static void add_names(struct names *to, const struct names *from, const struct names *filter,
                      bool in_filter)
{
    for (int i = 0; i < from->count; i++)
        if (has_name(filter, from->list[i]) == in_filter)
            add_name(to, from->list[i]);
}

static struct names providers_for(const struct kn_fabric_hints *hints)
{
    struct names names = {0};
    for (int i = 0; i < hints->hardware.count; i++)
        for (size_t j = 0; j < KN_LENGTH(providers); j++)
            if (providers[j].networks & 1U << hints->hardware.ports[i].network)
                add_name(&names, providers[j].name);
    if (hints->is_demanded) {
        add_name(&names, "verbs");
        add_name(&names, "tcp");
    }
    return names;
}

static struct kn_ofi_provider provider_named(const char *name)
{
    struct kn_ofi_provider provider = {0};
    for (size_t i = 0; i < KN_LENGTH(providers); i++)
        if (have_same_core(providers[i].name, name))
            provider = providers[i];
    provider.name = name;
    return provider;
}

static bool try_provider(const struct kn_fabric_hints *hints,
                         const struct kn_ofi_provider *provider, bool with_hmem)
{
    static const struct names within_a_node = {2, {"shm", "sm2"}};
    if (hints->spans_nodes && has_name(&within_a_node, provider->name))
        return false;
    /* UCX's path over this NIC may be dead, and psm3 aborts if it cannot connect. */
    if (hints->is_late && kn_fabric_ucx.is_open && have_same_core(provider->name, "psm3"))
        return false;
    struct fi_info *domains = kn_ofi_query(hints, provider, with_hmem);
    bool works =
        domains && kn_ofi.has_hmem == with_hmem && kn_ofi_choose_rails(hints, provider, domains);
    kn_ofi.fi_freeinfo(domains);
    return works;
}

/* Takes the first that has a domain, after those whose worker has failed to open. FI_HMEM slows all
 * messages, so only a job that expects device memory asks for it; and then tries each provider
 * without it too. */
static bool try_providers(const struct kn_fabric_hints *hints, const struct names *names,
                          struct kn_ofi_provider *chosen)
{
    for (int i = 0, found = 0; i < names->count; i++) {
        *chosen = provider_named(names->list[i]);
        const bool wants_hmem =
            hints->expects_device_memory &&
            (chosen->has_gpu_rdma || kn_setting_auto_switch(KOINE_GPU_RDMA) == KN_SWITCH_ON);
        for (int with_hmem = wants_hmem; with_hmem >= 0; with_hmem--) {
            if (try_provider(hints, chosen, with_hmem) && found++ == hints->failed_attempts)
                return true;
            kn_ofi_close();
        }
    }
    return false;
}

static bool fail_to_find(const struct kn_fabric_hints *hints, const struct names *wanted,
                         struct kn_probe_result *probe)
{
    char names[80] = "";
    for (int i = 0; i < wanted->count; i++)
        kn_text_append(names, sizeof names, "%s", wanted->list[i]);
    return KN_PROBE_DECLINE(probe, KN_OUTCOME_FAILED,
                            "install a libfabric with that provider, and see what fi_info finds",
                            "libfabric has no working provider for %s (tried %s)",
                            hints->hardware.count ? hints->hardware.ports[0].device : "any network",
                            names);
}

/* A setting that leaves a working provider is obeyed. One that leaves none is stale. */
static bool choose(const struct kn_fabric_hints *hints, const char *setting,
                   const struct names *named, struct kn_ofi_provider *chosen,
                   struct kn_probe_result *probe)
{
    const bool excludes = !named->count || *setting == '^';
    struct names wanted = providers_for(hints), allowed = {0}, barred = {0}, others = {0};
    add_names(&allowed, excludes ? &wanted : named, excludes ? named : &wanted, !excludes);
    add_names(&barred, &wanted, named, excludes);
    if (!excludes)
        add_names(hints->is_demanded ? &allowed : &others, named, &wanted, false);
    if (try_providers(hints, &allowed, chosen))
        return true;
    if (!barred.count || hints->failed_attempts)
        return fail_to_find(hints, &wanted, probe);
    if (hints->is_demanded || !(excludes || try_providers(hints, &others, chosen)))
        kn_decline(&probe->ignored, "FI_PROVIDER=%s", setting);
    return KN_PROBE_DECLINE(
        probe, KN_OUTCOME_RULED_OUT, "unset that", "FI_PROVIDER=%s keeps libfabric from %s",
        setting, hints->hardware.count ? hints->hardware.ports[0].device : "every network");
}

bool kn_ofi_choose_provider(const struct kn_fabric_hints *hints, struct kn_ofi_provider *chosen,
                            struct kn_probe_result *probe)
{
    const char *setting = hints->ignores_settings ? "" : kn_env("FI_PROVIDER") ?: "";
    char *words = kn_copy_string(setting);
    struct names named = {0};
    for (char *rest, *name = strtok_r(words, SEPARATORS, &rest); name;
         name = strtok_r(NULL, SEPARATORS, &rest))
        add_name(&named, name);
    bool is_found = choose(hints, setting, &named, chosen, probe);
    chosen->name = NULL;
    free(words);
    return is_found;
}
