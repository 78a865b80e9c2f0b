/* Lies over the real libfabric, to give it what only hardware has. Any provider whose name is in
 * STANDIN_NICS is tcp in disguise, and demands the registration that verbs and EFA do. The
 * variables that it would read are appended to the file STANDIN_VARIABLES. */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "contexts.h"

/* One that must be passed over; here it cannot be opened. */
static struct fi_info *put_wrong_device_first(struct fi_info *list, const char *fabric)
{
    struct fi_info *wrong = fi_dupinfo(list);
    free(wrong->fabric_attr->name);
    wrong->fabric_attr->name = strdup(fabric);
    wrong->fabric_attr->prov_name[0] = '_';
    wrong->next = list;
    return wrong;
}

static void record_variables(void)
{
    FILE *file = fopen(getenv("STANDIN_VARIABLES") ?: "", "a");
    if (!file)
        return;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "FI_", 3) == 0)
            fprintf(file, "%s\n", *entry);
    fclose(file);
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **found)
{
    __typeof__(fi_getinfo) *real = (__typeof__(fi_getinfo) *)dlsym(RTLD_NEXT, "fi_getinfo");
    const char *provider = hints && hints->fabric_attr ? hints->fabric_attr->prov_name : NULL;
    if (!provider || !strstr(getenv("STANDIN_NICS") ?: "", provider))
        return real(version, node, service, flags, hints, found);
    /* The real one fails later, in fi_domain(). */
    if (strcmp(provider, "opx") == 0 &&
        strcmp(getenv("FI_MR_CACHE_MONITOR") ?: "", "disabled") == 0)
        return -FI_ENOSYS;
    record_variables();
    struct fi_info *changed = fi_dupinfo(hints);
    free(changed->domain_attr->name);
    changed->domain_attr->name = NULL;
    free(changed->fabric_attr->prov_name);
    changed->fabric_attr->prov_name = strdup("tcp");
    int result = real(version, node, service, flags, changed, found);
    fi_freeinfo(changed);
    for (struct fi_info *info = result ? NULL : *found; info; info = info->next)
        info->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (!result && strcmp(provider, "efa") == 0)
        *found = put_wrong_device_first(*found, "efa-direct");
    const char *beside_soft_roce = getenv("STANDIN_VERBS_DOMAIN");
    if (!result && beside_soft_roce &&
        strcmp(hints->domain_attr->name ?: "", beside_soft_roce) != 0)
        *found = put_wrong_device_first(*found, "IB-0xfe80000000000000");
    return result;
}

/* Koine calls this once for each worker. libfabric's own layers call it again from inside. */
int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    static _Thread_local bool is_inside;
    __typeof__(fi_fabric) *real = (__typeof__(fi_fabric) *)dlsym(RTLD_NEXT, "fi_fabric");
    if (is_inside)
        return real(attributes, fabric, context);
    is_inside = true;
    int result = take_context() ? real(attributes, fabric, context) : -FI_ENOSPC;
    is_inside = false;
    return result;
}
