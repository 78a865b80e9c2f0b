#include "launcher/names.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/die.h"
#include "control/pmi_request.h"

struct publication {
    struct kn_pool pool;
    const char *service, *port;
};

static int compare_services(const void *a, const void *b)
{
    return strcmp(((const struct publication *)a)->service,
                  ((const struct publication *)b)->service);
}

static void publish(struct kn_launcher *launcher, const char *service, const char *port)
{
    struct publication *fresh = KN_NEW(struct publication);
    fresh->service = kn_pool_copy_to(&fresh->pool, service);
    fresh->port = kn_pool_copy_to(&fresh->pool, port);
    if (!tsearch(fresh, &launcher->names, compare_services))
        kn_die("out of memory");
}

const char *kn_names_serve(struct kn_launcher *launcher, const char *command,
                           struct kn_words fields)
{
    const struct publication wanted = {.service = kn_pmi_field(fields, "service")};
    struct publication **place = tfind(&wanted, &launcher->names, compare_services);
    struct publication *found = place ? *place : NULL;
    if (strcmp(command, "publish_name") == 0) {
        if (found)
            return "cmd=publish_result rc=1 msg=service_already_published\n";
        publish(launcher, wanted.service, kn_pmi_field(fields, "port"));
        return "cmd=publish_result info=ok rc=0 msg=success\n";
    }
    if (strcmp(command, "lookup_name") == 0)
        return found ? kn_pool_format("cmd=lookup_result port=%s info=ok rc=0 msg=success\n",
                                      found->port)
                     : "cmd=lookup_result rc=1 msg=service_not_found\n";
    if (!found)
        return "cmd=unpublish_result rc=1 msg=service_not_found\n";
    tdelete(found, &launcher->names, compare_services);
    kn_pool_free(&found->pool);
    free(found);
    return "cmd=unpublish_result info=ok rc=0 msg=success\n";
}
