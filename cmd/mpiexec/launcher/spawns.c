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

/* A spawn with the field "awaited=TOKEN" fails if a child ends before MPI_Init. The parent learns
 * of that by asking "cmd=spawn_status awaited=TOKEN". */
void kn_spawns_serve_status(struct kn_launcher *launcher, const struct kn_control_message *message,
                            struct kn_words fields)
{
    struct kn_job_world *world = kn_worlds_find_awaited(launcher, kn_pmi_field(fields, "awaited"));
    reply_to_spawn(launcher, &(struct kn_spawner){*message, .is_escaped = true},
                   world ? world->start_problem : "there is no such spawn, or it has ended");
    if (world && world->start_problem) {
        world->token = NULL;
        kn_worlds_forget_if_over(launcher, world);
    }
}

void kn_spawns_serve(struct kn_launcher *launcher, struct kn_job_world *parent,
                     const struct kn_control_message *message, struct kn_words fields)
{
    struct kn_spawn_request **place = &parent->unfinished_spawns;
    while (*place && (*place)->spawner.request.rank != message->rank)
        place = &(*place)->next;
    struct kn_spawn_request *request = *place = *place ? *place : KN_NEW(struct kn_spawn_request);
    struct kn_pool *previous = kn_pool_use(&request->pool);
    if (!request->spawn) {
        request->spawner = (struct kn_spawner){*message, kn_words_value(fields, "escaped")};
        request->spawn = kn_spawn_begin(&parent->world, message->rank, launcher->running_ranks);
    }
    bool is_complete = kn_spawn_add(request->spawn, launcher->plan, fields);
    kn_pool_use(previous);
    if (!is_complete) {
        kn_agents_reply(launcher, message, "");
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
