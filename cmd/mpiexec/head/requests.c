#include "head/requests.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/pool.h"
#include "common/table.h"
#include "head/ending.h"
#include "link/pmi_request.h"
#include "plan/spawn.h"

static struct kn_table ports_by_service;

struct kn_spawn_request {
    struct kn_message message;
    bool is_escaped;
    struct kn_spawn *spawn;
};

/* The spawn that each rank is describing, one program in each request. */
static struct kn_table spawns_by_rank;

/* A spawn with the field "awaited=TOKEN" fails if a child ends before MPI_Init. The parent learns
 * of that by asking "cmd=spawn_status awaited=TOKEN". */
static struct kn_table worlds_by_token;

static const char *serve_names(const char *command, struct kn_words fields)
{
    const char *service = kn_pmi_field(fields, "service");
    const char *port = kn_table_get(&ports_by_service, service);
    if (strcmp(command, "publish_name") == 0) {
        if (port)
            return "cmd=publish_result rc=1 msg=service_already_published\n";
        kn_table_put(&ports_by_service, kn_pool_copy(service),
                     kn_pool_copy(kn_pmi_field(fields, "port")));
        return "cmd=publish_result info=ok rc=0 msg=success\n";
    }
    if (strcmp(command, "lookup_name") == 0)
        return port ? kn_pool_format("cmd=lookup_result port=%s info=ok rc=0 msg=success\n", port)
                    : "cmd=lookup_result rc=1 msg=service_not_found\n";
    if (!port)
        return "cmd=unpublish_result rc=1 msg=service_not_found\n";
    kn_table_put(&ports_by_service, kn_pool_copy(service), NULL);
    return "cmd=unpublish_result info=ok rc=0 msg=success\n";
}

static void reply_to_spawn(const struct kn_spawn_request *request, const char *problem)
{
    /* A blank would end the value. */
    char message[KN_PMI_VALUE_BYTES - 64] = "";
    size_t length = 0;
    for (const char *c = problem ? problem : "success"; *c && length + 4 < sizeof message; c++) {
        bool is_blank = isspace((unsigned char)*c);
        if (request->is_escaped && (is_blank || *c == '%'))
            length += (size_t)sprintf(message + length, "%%%02X", (unsigned char)*c);
        else
            message[length++] = (char)(is_blank ? '_' : *c);
    }
    kn_job_reply(&request->message,
                 kn_pool_format("cmd=spawn_result rc=%d msg=%s\n", problem ? -1 : 0, message));
}

void kn_requests_answer_spawn(const struct kn_job_world *spawned)
{
    reply_to_spawn(spawned->spawn_request, spawned->start_problem);
}

static void start_spawn(const struct kn_spawn_request *request, const char *token)
{
    struct kn_job_world *started =
        kn_job_start(&request->spawn->world, request->spawn->host_of_rank);
    started->spawn_request = request;
    started->is_awaited = token;
    if (token)
        kn_table_put(&worlds_by_token, kn_pool_copy(token), started);
}

static void serve_spawn_status(const struct kn_message *message, struct kn_words fields)
{
    const struct kn_job_world *world =
        kn_table_get(&worlds_by_token, kn_pmi_field(fields, "awaited"));
    reply_to_spawn(&(struct kn_spawn_request){.message = *message, .is_escaped = true},
                   world ? world->start_problem : "there is no such spawn");
}

static void serve_spawn(struct kn_plan *plan, const struct kn_job_world *parent,
                        const struct kn_message *message, struct kn_words fields)
{
    const char *key = kn_pool_format("%u.%u", message->world, message->rank);
    struct kn_spawn_request *request = kn_table_get(&spawns_by_rank, key);
    if (!request) {
        request = kn_pool_alloc(1, sizeof *request);
        *request = (struct kn_spawn_request){
            *message, kn_words_value(fields, "escaped"),
            kn_spawn_begin(&parent->world, message->rank, kn_job_running_ranks())};
    }
    struct kn_spawn *spawn = request->spawn;
    bool is_complete = kn_spawn_add(spawn, plan, fields);
    kn_table_put(&spawns_by_rank, key, is_complete ? NULL : request);
    if (!is_complete)
        kn_job_reply(message, "");
    else if (spawn->problem || kn_ending_has_begun())
        reply_to_spawn(request, spawn->problem ? spawn->problem : "the job is ending");
    else
        start_spawn(request, kn_words_value(fields, "awaited"));
}

void kn_requests_serve(struct kn_plan *plan, const struct kn_job_world *world,
                       const struct kn_message *request)
{
    struct kn_words fields = kn_pmi_parse(request->body);
    const char *command = kn_pmi_command(fields);
    if (strcmp(command, "spawn") == 0)
        serve_spawn(plan, world, request, fields);
    else if (strcmp(command, "spawn_status") == 0)
        serve_spawn_status(request, fields);
    else
        kn_job_reply(request, serve_names(command, fields));
}
