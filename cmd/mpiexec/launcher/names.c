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
    uint32_t world, rank; /* of its publisher */
    struct kn_link link;
};

static int compare_services(const void *a, const void *b)
{
    return strcmp(((const struct publication *)a)->service,
                  ((const struct publication *)b)->service);
}

static void publish(struct kn_launcher *launcher, const struct kn_control_message *request,
                    const char *service, const char *port)
{
    struct publication *fresh = KN_NEW(struct publication);
    fresh->service = kn_pool_copy_to(&fresh->pool, service);
    fresh->port = kn_pool_copy_to(&fresh->pool, port);
    fresh->world = request->world;
    fresh->rank = request->rank;
    kn_list_append(&launcher->publications, &fresh->link);
    if (!tsearch(fresh, &launcher->names, compare_services))
        kn_die("out of memory");
}

static void unpublish(struct kn_launcher *launcher, struct publication *publication)
{
    tdelete(publication, &launcher->names, compare_services);
    kn_list_remove(&launcher->publications, &publication->link);
    kn_pool_free(&publication->pool);
    free(publication);
}

void kn_names_withdraw(struct kn_launcher *launcher, uint32_t world, uint32_t rank)
{
    KN_LIST_FOR_EACH (link, &launcher->publications) {
        struct publication *publication = KN_CONTAINER(link, struct publication, link);
        if (publication->world == world && publication->rank == rank)
            unpublish(launcher, publication);
    }
}

const char *kn_names_serve(struct kn_launcher *launcher, const struct kn_control_message *request,
                           struct kn_words fields)
{
    const char *command = kn_pmi_command(fields);
    const struct publication wanted = {.service = kn_pmi_field(fields, "service")};
    struct publication **place = tfind(&wanted, &launcher->names, compare_services);
    struct publication *found = place ? *place : NULL;
    if (strcmp(command, "publish_name") == 0) {
        if (found)
            return "cmd=publish_result rc=1 msg=service_already_published\n";
        publish(launcher, request, wanted.service, kn_pmi_field(fields, "port"));
        return "cmd=publish_result info=ok rc=0 msg=success\n";
    }
    if (strcmp(command, "lookup_name") == 0)
        return found ? kn_pool_format("cmd=lookup_result port=%s info=ok rc=0 msg=success\n",
                                      found->port)
                     : "cmd=lookup_result rc=1 msg=service_not_found\n";
    if (!found)
        return "cmd=unpublish_result rc=1 msg=service_not_found\n";
    unpublish(launcher, found);
    return "cmd=unpublish_result info=ok rc=0 msg=success\n";
}
