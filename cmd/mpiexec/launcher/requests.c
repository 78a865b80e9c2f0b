#include "launcher/requests.h"

#include <ctype.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/die.h"
#include "common/number.h"
#include "common/pool.h"
#include "control/pmi_request.h"
#include "launcher/ending.h"
#include "plan/spawn.h"

/* A tree of tsearch(). */
static void *publications;

struct publication {
    struct kn_pool pool;
    const char *service, *port;
};

/* A spawn that a rank is describing, one program in each request. */
struct kn_spawn_request {
    struct kn_spawn_request *next;
    struct kn_pool pool;
    struct kn_spawner spawner;
    struct kn_spawn *spawn;
};

static int compare_services(const void *a, const void *b)
{
    return strcmp(((const struct publication *)a)->service,
                  ((const struct publication *)b)->service);
}

static void publish(const char *service, const char *port)
{
    struct publication *fresh = KN_NEW(struct publication);
    fresh->service = kn_pool_copy_to(&fresh->pool, service);
    fresh->port = kn_pool_copy_to(&fresh->pool, port);
    if (!tsearch(fresh, &publications, compare_services))
        kn_die("out of memory");
}

static const char *serve_names(const char *command, struct kn_words fields)
{
    const struct publication wanted = {.service = kn_pmi_field(fields, "service")};
    struct publication **place = tfind(&wanted, &publications, compare_services);
    struct publication *found = place ? *place : NULL;
    if (strcmp(command, "publish_name") == 0) {
        if (found)
            return "cmd=publish_result rc=1 msg=service_already_published\n";
        publish(wanted.service, kn_pmi_field(fields, "port"));
        return "cmd=publish_result info=ok rc=0 msg=success\n";
    }
    if (strcmp(command, "lookup_name") == 0)
        return found ? kn_pool_format("cmd=lookup_result port=%s info=ok rc=0 msg=success\n",
                                      found->port)
                     : "cmd=lookup_result rc=1 msg=service_not_found\n";
    if (!found)
        return "cmd=unpublish_result rc=1 msg=service_not_found\n";
    tdelete(found, &publications, compare_services);
    kn_pool_free(&found->pool);
    free(found);
    return "cmd=unpublish_result info=ok rc=0 msg=success\n";
}

static void reply_to_spawn(const struct kn_spawner *spawner, const char *problem)
{
    /* A blank would end the value. */
    char message[KN_PMI_VALUE_BYTES - 64] = "";
    size_t length = 0;
    for (const char *c = problem ? problem : "success"; *c && length + 4 < sizeof message; c++) {
        bool is_blank = isspace((unsigned char)*c);
        if (spawner->is_escaped && (is_blank || *c == '%'))
            length += (size_t)sprintf(message + length, "%%%02X", (unsigned char)*c);
        else
            message[length++] = (char)(is_blank ? '_' : *c);
    }
    kn_job_reply(&spawner->request,
                 kn_pool_format("cmd=spawn_result rc=%d msg=%s\n", problem ? -1 : 0, message));
}

void kn_requests_answer_spawn(struct kn_job_world *spawned)
{
    reply_to_spawn(&spawned->spawner, spawned->start_problem);
    if (spawned->start_problem)
        spawned->token = NULL;
}

static void start_spawn(const struct kn_spawn_request *request, const char *token)
{
    struct kn_job_world *started =
        kn_job_start(&request->spawn->world, request->spawn->host_of_rank);
    started->spawner = request->spawner;
    started->token = token ? kn_pool_copy_to(&started->pool, token) : NULL;
}

/* A spawn with the field "awaited=TOKEN" fails if a child ends before MPI_Init. The parent learns
 * of that by asking "cmd=spawn_status awaited=TOKEN". */
static void serve_spawn_status(const struct kn_control_message *message, struct kn_words fields)
{
    struct kn_job_world *world = kn_job_find_awaited(kn_pmi_field(fields, "awaited"));
    reply_to_spawn(&(struct kn_spawner){*message, .is_escaped = true},
                   world ? world->start_problem : "there is no such spawn, or it has ended");
    if (world && world->start_problem) {
        world->token = NULL;
        kn_job_forget_if_over(world);
    }
}

static void drop_request(struct kn_spawn_request **place)
{
    struct kn_spawn_request *request = *place;
    *place = request->next;
    kn_pool_free(&request->pool);
    free(request);
}

void kn_requests_forget(struct kn_job_world *world)
{
    while (world->unfinished_spawns)
        drop_request(&world->unfinished_spawns);
}

static void serve_spawn(struct kn_launch_plan *plan, struct kn_job_world *parent,
                        const struct kn_control_message *message, struct kn_words fields)
{
    struct kn_spawn_request **place = &parent->unfinished_spawns;
    while (*place && (*place)->spawner.request.rank != message->rank)
        place = &(*place)->next;
    struct kn_spawn_request *request = *place = *place ? *place : KN_NEW(struct kn_spawn_request);
    struct kn_pool *previous = kn_pool_use(&request->pool);
    if (!request->spawn) {
        request->spawner = (struct kn_spawner){*message, kn_words_value(fields, "escaped")};
        request->spawn = kn_spawn_begin(&parent->world, message->rank, kn_job_running_ranks());
    }
    bool is_complete = kn_spawn_add(request->spawn, plan, fields);
    kn_pool_use(previous);
    if (!is_complete) {
        kn_job_reply(message, "");
        return;
    }
    const char *problem = kn_ending_has_begun() ? "the job is ending" : request->spawn->problem;
    if (problem)
        reply_to_spawn(&request->spawner, problem);
    else
        start_spawn(request, kn_words_value(fields, "awaited"));
    drop_request(place);
}

/* A request's value numbers the program that asks, among those that a rank's script runs. */
static bool serve_inactivity(struct kn_job_world *world, const struct kn_control_message *request,
                             struct kn_words fields)
{
    if (!world->inactive_after) {
        struct kn_pool *previous = kn_pool_use(&world->pool);
        world->inactive_after = kn_pool_alloc(world->world.size, sizeof *world->inactive_after);
        kn_pool_use(previous);
    }
    const char *command = kn_pmi_command(fields);
    uint32_t program = request->value, rank;
    if (strcmp(command, "has_any_left") == 0)
        return world->left_after >= program;
    if (strcmp(command, "is_inactive") == 0)
        return kn_number_parse(kn_pmi_field(fields, "rank"), &rank) && rank < world->world.size &&
               world->inactive_after[rank] >= program;
    bool is_active = strcmp(kn_pmi_field(fields, "state"), "active") == 0;
    world->inactive_after[request->rank] = program - is_active;
    return true;
}

static void serve_disconnection(struct kn_job_world *world,
                                const struct kn_control_message *request, struct kn_words fields)
{
    world->disconnected_ranks += strcmp(kn_pmi_field(fields, "disconnected"), "1") == 0 ? 1 : -1;
    kn_job_reply(request, KN_PMI_YES);
}

void kn_requests_serve(struct kn_launch_plan *plan, struct kn_job_world *world,
                       const struct kn_control_message *request)
{
    struct kn_words fields = kn_pmi_parse(request->body);
    const char *command = kn_pmi_command(fields);
    if (strcmp(command, "spawn") == 0)
        serve_spawn(plan, world, request, fields);
    else if (strcmp(command, "spawn_status") == 0)
        serve_spawn_status(request, fields);
    else if (strcmp(command, "set_disconnected") == 0)
        serve_disconnection(world, request, fields);
    else if (kn_word_matches(command, "set_state is_inactive has_any_left"))
        kn_job_reply(request, serve_inactivity(world, request, fields) ? KN_PMI_YES : KN_PMI_NO);
    else
        kn_job_reply(request, serve_names(command, fields));
}
