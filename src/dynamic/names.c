#include "dynamic/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/escape.h"
#include "base/list.h"
#include "base/memory.h"
#include "core_api.h"
#include "dynamic/mpiexec.h"
#include "dynamic/name_files.h"
#include "wireup/proof.h"

struct published {
    struct kn_link link;
    uint64_t service;
    /* Its file, or -1. */
    int fd;
    char port[MPI_MAX_PORT_NAME];
};

static struct kn_list published;

/* Whether there is an mpiexec, and it has done that. `found` may be NULL. */
static bool ask_mpiexec(const char *command, uint64_t service, const char *port, char *found)
{
    if (!kn_mpiexec_is_launcher())
        return false;
    struct kn_mpiexec_request request;
    struct kn_mpiexec_reply reply;
    kn_mpiexec_begin(&request);
    fprintf(request.text, "cmd=%s service=%016" PRIx64 " port=", command, service);
    kn_escape(request.text, port);
    fputc('\n', request.text);
    if (kn_mpiexec_ask(&request, &reply) != MPI_SUCCESS || !kn_pmi_succeeded(&reply.message))
        return false;
    if (found)
        kn_unescape(kn_pmi_text(&reply.message, "port"), found, MPI_MAX_PORT_NAME);
    return true;
}

static void forget(struct published *entry)
{
    if (entry->fd >= 0)
        kn_name_file_close(entry->service, entry->fd);
    kn_list_remove(&published, &entry->link);
    free(entry);
}

void kn_names_unpublish_all(void)
{
    KN_LIST_FOR_EACH (link, &published) {
        struct published *entry = KN_CONTAINER(link, struct published, link);
        /* Another process may have unpublished it, and then published its own. */
        char port[MPI_MAX_PORT_NAME];
        if (ask_mpiexec("lookup_name", entry->service, "", port) && strcmp(port, entry->port) == 0)
            ask_mpiexec("unpublish_name", entry->service, "", NULL);
        forget(entry);
    }
}

static bool needs_file(enum kn_name_scope scope)
{
    return !kn_job_family().is_under_mpiexec || scope >= KN_NAMES_USER ||
           (scope == KN_NAMES_ALLOCATION && kn_allocation_id());
}

static int fail_as_taken(const char *service)
{
    return kn_fail(MPI_ERR_SERVICE, "the service '%.200s' has been published already", service);
}

int kn_publish_name(const char *service_name, struct kn_info *info, const char *port_name)
{
    if (strnlen(port_name, MPI_MAX_PORT_NAME) == MPI_MAX_PORT_NAME)
        return kn_fail(MPI_ERR_PORT, "port_name is longer than MPI_MAX_PORT_NAME allows");
    enum kn_name_scope scope;
    KN_TRY(kn_name_scope_of(info, &scope));
    uint64_t service = kn_hash_text(0, service_name);
    bool is_kept = ask_mpiexec("publish_name", service, port_name, NULL);
    if (kn_mpiexec_is_launcher() && !is_kept)
        return fail_as_taken(service_name);
    int fd = -1;
    int rc = needs_file(scope) ? kn_name_file_create(service, port_name, scope, &fd) : MPI_SUCCESS;
    if (rc == MPI_ERR_SERVICE) {
        ask_mpiexec("unpublish_name", service, "", NULL);
        return fail_as_taken(service_name);
    }
    if (rc != MPI_SUCCESS && !is_kept)
        return kn_fail(MPI_ERR_SERVICE,
                       "%s; set KOINE_NAME_DIRECTORY to a folder that all nodes share, and "
                       "KOINE_NAME_SCOPE to job, allocation or user",
                       kn_fault());
    struct published *entry = KN_NEW(struct published);
    *entry = (struct published){.service = service, .fd = fd};
    memcpy(entry->port, port_name, strlen(port_name));
    kn_list_append(&published, &entry->link);
    return MPI_SUCCESS;
}

/* Any process of the family may do it. */
int kn_unpublish_name(const char *service_name, struct kn_info *info, const char *port_name)
{
    uint64_t service = kn_hash_text(0, service_name);
    bool was_there = ask_mpiexec("unpublish_name", service, "", NULL);
    was_there |= kn_name_file_remove(service);
    KN_LIST_FOR_EACH (link, &published)
        if (KN_CONTAINER(link, struct published, link)->service == service)
            forget(KN_CONTAINER(link, struct published, link));
    if (was_there)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_SERVICE, "this job has published no service '%.200s'", service_name);
}

int kn_lookup_name(const char *service_name, struct kn_info *info, char *port_name)
{
    enum kn_name_scope scope;
    KN_TRY(kn_name_scope_of(info, &scope));
    uint64_t service = kn_hash_text(0, service_name);
    struct kn_reason gone = {""};
    if (ask_mpiexec("lookup_name", service, "", port_name) ||
        kn_name_file_find(service, scope, port_name, &gone))
        return MPI_SUCCESS;
    if (*gone.text)
        return kn_fail(MPI_ERR_NAME,
                       "the process that published '%.100s' is gone or out of reach: %s",
                       service_name, gone.text);
    return kn_fail(MPI_ERR_NAME,
                   "no service '%.200s' has been published %s. Jobs that are started apart share "
                   "names if each has KOINE_NAME_SCOPE=user, and they have one home directory or "
                   "KOINE_NAME_DIRECTORY",
                   service_name,
                   scope >= KN_NAMES_USER ? "by a job that shares names"
                   : scope == KN_NAMES_ALLOCATION && kn_allocation_id() ? "in this allocation"
                                                                        : "in this job");
}
