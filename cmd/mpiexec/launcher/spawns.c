#include "launcher/spawns.h"

#include <ctype.h>
#include <stdio.h>

#include "base/memory.h"
#include "control/pmi_request.h"
#include "launcher/worlds.h"
#include "plan/spawn.h"

static void reply_to_spawn(struct kn_launcher *launcher, const struct kn_spawner *spawner,
                           const char *problem)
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
    kn_agents_reply(launcher, &spawner->request,
                    kn_pool_format("cmd=spawn_result rc=%d msg=%s\n", problem ? -1 : 0, message));
}

void kn_spawns_fail(struct kn_launcher *launcher, struct kn_job_world *spawned, const char *why)
{
    spawned->start_problem = spawned->start_problem ?: kn_pool_copy_to(&spawned->pool, why);
    kn_agents_order(launcher, KN_ORDER_SIGNAL, spawned->id, SIGKILL, (struct kn_view){0});
}

void kn_spawns_answer(struct kn_launcher *launcher, struct kn_job_world *spawned)
{
    reply_to_spawn(launcher, &spawned->spawner, spawned->start_problem);
    if (spawned->start_problem)
        spawned->token = NULL;
}

static void start_spawn(struct kn_launcher *launcher, const struct kn_spawn_request *request,
                        const char *token)
{
    struct kn_job_world *started =
        kn_worlds_start(launcher, &request->spawn->world, request->spawn->host_of_rank);
    started->spawner = request->spawner;
    started->token = token ? kn_pool_copy_to(&started->pool, token) : NULL;
}

/* A spawn with the field "awaited=TOKEN" fails if a child ends before MPI_Init, or dies before it
 * has reached the parents. The root learns of that by asking "cmd=spawn_status awaited=TOKEN" while
 * it waits for the children. */
void kn_spawns_serve_status(struct kn_launcher *launcher, const struct kn_control_message *message,
                            struct kn_words fields)
{
    struct kn_job_world *world = kn_worlds_find_awaited(launcher, kn_pmi_field(fields, "awaited"));
    if (world && world->first_death)
        kn_spawns_fail(launcher, world, kn_pool_format("%s in MPI_Init", world->first_death));
    reply_to_spawn(launcher, &(struct kn_spawner){*message, .is_escaped = true},
                   world ? world->start_problem : "there is no such spawn, or it has ended");
    if (world && world->start_problem) {
        world->token = NULL;
        kn_worlds_forget_if_over(launcher, world);
    }
}

static enum kn_host_health health_of(const void *launcher, const char *host)
{
    const struct kn_agent_record *agent = kn_agents_find(launcher, host);
    return !agent                                   ? KN_HOST_USABLE
           : agent->why_lost || agent->is_signalled ? KN_HOST_LOST
           : agent->is_awaited                      ? KN_HOST_SILENT
                                                    : KN_HOST_USABLE;
}

static void offer_vacant_slots(const struct kn_launcher *launcher, struct kn_spawn *spawn)
{
    spawn->health_of = health_of;
    spawn->context = launcher;
    for (uint32_t number = 0; number < launcher->agents.count; number++) {
        const struct kn_agent_record *agent = kn_agents_get(launcher, number);
        for (uint32_t i = agent->running_ranks; i < agent->most_running_ranks; i++)
            KN_APPEND(spawn->vacant, spawn->vacant_count) = &agent->login;
    }
}

/* Drops the request once it is complete. */
static void add_program(struct kn_launcher *launcher, struct kn_job_world *parent,
                        struct kn_spawn_request **place, struct kn_words fields)
{
    struct kn_spawn_request *request = *place;
    struct kn_pool *previous = kn_pool_use(&request->pool);
    if (!request->spawn) {
        request->spawn =
            kn_spawn_begin(&parent->world, request->spawner.request.rank, launcher->running_ranks);
        if (kn_launcher_is_tolerant(launcher))
            offer_vacant_slots(launcher, request->spawn);
    }
    bool is_complete = kn_spawn_add(request->spawn, launcher->plan, fields);
    kn_pool_use(previous);
    if (!is_complete) {
        kn_agents_reply(launcher, &request->spawner.request, "");
        return;
    }
    const char *problem =
        kn_ending_has_begun(launcher) ? "the job is ending" : request->spawn->problem;
    if (problem)
        reply_to_spawn(launcher, &request->spawner, problem);
    else
        start_spawn(launcher, request, kn_words_value(fields, "awaited"));
    kn_worlds_drop_spawn_request(place);
}

static void serve_held_of(struct kn_launcher *launcher, struct kn_job_world *parent)
{
    for (struct kn_spawn_request **place = &parent->unfinished_spawns; *place;) {
        if ((*place)->spawn)
            place = &(*place)->next;
        else if (parent->has_ended[(*place)->spawner.request.rank])
            kn_worlds_drop_spawn_request(place);
        else
            add_program(launcher, parent, place, kn_pmi_parse((*place)->held));
    }
}

static void serve_held(struct kn_launcher *launcher)
{
    struct kn_pool scratch = {0}, *previous = kn_pool_use(&scratch);
    for (struct kn_job_world *world = launcher->newest_world; world; world = world->older)
        serve_held_of(launcher, world);
    kn_pool_use(previous);
    kn_pool_free(&scratch);
}

void kn_spawns_serve(struct kn_launcher *launcher, struct kn_job_world *parent,
                     const struct kn_control_message *message, struct kn_words fields)
{
    struct kn_spawn_request **place = &parent->unfinished_spawns;
    while (*place && (*place)->spawner.request.rank != message->rank)
        place = &(*place)->next;
    if (!*place) {
        *place = KN_NEW(struct kn_spawn_request);
        (*place)->spawner = (struct kn_spawner){*message, kn_words_value(fields, "escaped")};
    }
    if ((*place)->spawn || !kn_launcher_is_tolerant(launcher)) {
        add_program(launcher, parent, place, fields);
        return;
    }
    struct kn_pool *previous = kn_pool_use(&(*place)->pool);
    (*place)->held =
        (struct kn_view){kn_pool_text(message->body.data, message->body.size), message->body.size};
    kn_pool_use(previous);
    kn_roll_call_start(launcher, serve_held);
}
