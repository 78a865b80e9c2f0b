#include "transport/ofi/provider.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/settings.h"

/* From 1.18 on, EFA reads remotely with the device by default. */
#define NEWEST_KNOWN FI_VERSION(1, 18)
#define OLDEST_KNOWN FI_VERSION(1, 11)
#define SEPARATORS ", \t\r\n"

enum { MOST_NAMES = 16 };

struct names {
    int count;
    const char *list[MOST_NAMES];
};

struct kn_ofi kn_ofi;

bool kn_ofi_bind(void *library, struct kn_probe_result *probe)
{
    bool has_all = true;
#define BIND(name) has_all &= (*(void **)&kn_ofi.name = dlsym(library, #name)) != NULL;
    KN_OFI_FUNCTIONS(BIND)
    if (!has_all || kn_ofi.fi_version() < OLDEST_KNOWN) {
        kn_ofi.fi_version = NULL;
        return false;
    }
    snprintf(probe->library, sizeof probe->library, "libfabric %u.%u",
             FI_MAJOR(kn_ofi.fi_version()), FI_MINOR(kn_ofi.fi_version()));
    return true;
}

/* "tcp;ofi_rxm" is tcp with a layer on top. */
static bool has_name(const struct names *names, const char *name)
{
    size_t length = strcspn(name, ";");
    for (int i = 0; i < names->count; i++)
        if (strcspn(names->list[i], ";") == length &&
            strncasecmp(names->list[i], name, length) == 0)
            return true;
    return false;
}

static void add_name(struct names *names, const char *name)
{
    if (name && names->count < MOST_NAMES && !has_name(names, name))
        names->list[names->count++] = name;
}

static struct names providers_for(const struct kn_fabric_hints *hints)
{
    static const char *const providers[][2] = {[KN_NETWORK_OMNI_PATH] = {"psm2", "opx"},
                                               [KN_NETWORK_EFA] = {"efa"},
                                               [KN_NETWORK_SLINGSHOT] = {"cxi"},
                                               [KN_NETWORK_IWARP] = {"verbs"}};
    struct names names = {0};
    for (int i = 0; i < hints->hardware.count; i++)
        for (int j = 0; j < 2; j++)
            add_name(&names, providers[hints->hardware.ports[i].network][j]);
    if (hints->is_demanded) {
        add_name(&names, "verbs");
        add_name(&names, "tcp");
    }
    return names;
}

/* libfabric 2.1 lists the bare EFA device first. It reports the size of its longest read, but sends
 * no more than 8 KiB at once. */
static struct fi_info *skip_bare_efa(struct fi_info *list)
{
    while (list && strcmp(list->fabric_attr->name, "efa-direct") == 0) {
        struct fi_info *bare = list;
        list = bare->next;
        bare->next = NULL;
        kn_ofi.fi_freeinfo(bare);
    }
    return list;
}

/* The provider verbs drives any RDMA device, emulated ones too, and names its domains after them.
 */
static char *copy_domain_for(const struct kn_fabric_hints *hints, const char *provider)
{
    static const struct names verbs = {1, {"verbs"}};
    for (int i = 0; i < hints->hardware.count; i++)
        if (hints->hardware.ports[i].network == KN_NETWORK_IWARP && has_name(&verbs, provider))
            return kn_copy_string(hints->hardware.ports[i].device);
    return NULL;
}

/* Every mode that the driver can work in, and no order, which the frames' numbers give. */
static struct fi_info *ask(const struct kn_fabric_hints *hints, const char *provider,
                           uint64_t capabilities, uint64_t completion)
{
    struct fi_info *query = kn_ofi.fi_dupinfo(NULL), *found = NULL;
    if (!query)
        return NULL;
    query->caps = FI_MSG | FI_RMA | capabilities;
    query->mode = FI_CONTEXT | FI_CONTEXT2;
    query->tx_attr->op_flags = completion;
    query->ep_attr->type = FI_EP_RDM;
    query->ep_attr->max_msg_size = KN_ZCOPY_BYTES;
    /* A lock orders all calls on one domain, whichever thread makes them. */
    query->domain_attr->threading = FI_THREAD_DOMAIN;
    query->domain_attr->resource_mgmt = FI_RM_ENABLED;
    query->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    query->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    query->domain_attr->name = copy_domain_for(hints, provider);
    query->fabric_attr->prov_name = kn_copy_string(provider);
    uint32_t version = KN_MIN(kn_ofi.fi_version(), NEWEST_KNOWN);
    int result = kn_ofi.fi_getinfo(version, NULL, NULL, 0, query, &found);
    kn_ofi.fi_freeinfo(query);
    return result == 0 ? skip_bare_efa(found) : NULL;
}

static bool is_alike(const struct fi_info *one, const struct fi_info *other)
{
    return strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) == 0 &&
           strcmp(one->fabric_attr->name, other->fabric_attr->name) == 0;
}

/* Frees the list. All of a node's EFA or Slingshot NICs are on one network, so its ranks share
 * them out. */
static struct fi_info *pick_domain(const struct kn_fabric_hints *hints, struct fi_info *list)
{
    static const struct names with_several_nics = {2, {"efa", "cxi"}};
    struct fi_info *domains[MOST_NAMES] = {list};
    struct names seen = {1, {list->domain_attr->name}};
    if (has_name(&with_several_nics, list->fabric_attr->prov_name))
        for (struct fi_info *next = list; next && seen.count < MOST_NAMES; next = next->next)
            if (is_alike(next, list)) {
                domains[seen.count] = next;
                add_name(&seen, next->domain_attr->name);
            }
    struct fi_info *picked = kn_ofi.fi_dupinfo(domains[hints->local_rank % seen.count]);
    kn_ofi.fi_freeinfo(list);
    return picked;
}

/* Windows need puts that complete on delivery, and may use atomics. Neither is worth a layer of
 * emulation that would slow all messages. */
static struct fi_info *try_provider(const struct kn_fabric_hints *hints, const char *provider)
{
    /* Asking for FI_REMOTE_COMM would also rule out an interface that the user has named. */
    static const struct names within_a_node = {2, {"shm", "sm2"}};
    if (hints->spans_nodes && has_name(&within_a_node, provider))
        return NULL;
    struct fi_info *plain = ask(hints, provider, 0, 0);
    kn_fabric_ofi.has_windows = kn_fabric_ofi.has_atomics = false;
    if (!plain)
        return NULL;
    for (int with_atomics = 1; with_atomics >= 0; with_atomics--) {
        struct fi_info *rich =
            ask(hints, provider, with_atomics ? FI_ATOMIC : 0, FI_DELIVERY_COMPLETE);
        if (rich && is_alike(rich, plain)) {
            kn_fabric_ofi.has_windows = true;
            kn_fabric_ofi.has_atomics = with_atomics;
            kn_ofi.fi_freeinfo(plain);
            return pick_domain(hints, rich);
        }
        kn_ofi.fi_freeinfo(rich);
    }
    return pick_domain(hints, plain);
}

/* The first that works of those names which are in the filter, or of those which are not. */
static struct fi_info *try_providers(const struct kn_fabric_hints *hints, const struct names *names,
                                     const struct names *filter, bool in_filter)
{
    struct fi_info *found = NULL;
    for (int i = 0; i < names->count && !found; i++)
        if (has_name(filter, names->list[i]) == in_filter)
            found = try_provider(hints, names->list[i]);
    return found;
}

static struct fi_info *fail_to_find(const struct kn_fabric_hints *hints, const struct names *wanted,
                                    struct kn_probe_result *probe)
{
    char names[80] = "";
    for (int i = 0; i < wanted->count; i++)
        kn_text_append(names, sizeof names, "%s", wanted->list[i]);
    KN_PROBE_DECLINE(probe, KN_OUTCOME_FAILED,
                     "install a libfabric with that provider, and see what fi_info finds",
                     "libfabric has no working provider for %s (tried %s)",
                     hints->hardware.count ? hints->hardware.ports[0].device : "any network",
                     names);
    return NULL;
}

/* A setting that leaves a working provider is obeyed. One that leaves none is stale. */
static struct fi_info *choose(const struct kn_fabric_hints *hints, const char *setting, char *words,
                              struct kn_probe_result *probe)
{
    bool excludes = !*setting || *setting == '^';
    struct names wanted = providers_for(hints), named = {0};
    for (char *rest, *name = strtok_r(words, "^" SEPARATORS, &rest); name;
         name = strtok_r(NULL, SEPARATORS, &rest))
        add_name(&named, name);
    struct fi_info *allowed = excludes ? try_providers(hints, &wanted, &named, false)
                                       : try_providers(hints, &named, &wanted, true);
    if (allowed)
        return allowed;
    struct fi_info *other = excludes ? NULL : try_providers(hints, &named, &wanted, false);
    if (other && hints->is_demanded)
        return other;
    bool is_deliberate = !hints->is_demanded && (excludes || other);
    kn_ofi.fi_freeinfo(other);
    struct fi_info *barred = try_providers(hints, &wanted, &named, excludes);
    if (!barred)
        return fail_to_find(hints, &wanted, probe);
    if (!is_deliberate) {
        kn_decline(&probe->ignored, "FI_PROVIDER=%s", setting);
        return barred;
    }
    KN_PROBE_DECLINE(probe, KN_OUTCOME_RULED_OUT, "unset that",
                     "FI_PROVIDER=%s keeps libfabric from %s", setting,
                     hints->hardware.ports[0].device);
    kn_ofi.fi_freeinfo(barred);
    return NULL;
}

/* libfabric applies FI_PROVIDER once and for all, so it must not see one that may be stale. */
struct fi_info *kn_ofi_choose_provider(const struct kn_fabric_hints *hints,
                                       struct kn_probe_result *probe)
{
    char *setting = kn_copy_string(kn_env("FI_PROVIDER") ?: ""), *words = kn_copy_string(setting);
    struct kn_process_state *process = kn_process_state_save();
    if (*setting)
        kn_override_variable(process, "FI_PROVIDER=^none");
    struct fi_info *info = choose(hints, setting, words, probe);
    kn_process_state_restore(process, true, NULL);
    free(words);
    free(setting);
    return info;
}
