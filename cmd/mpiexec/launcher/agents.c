#include "launcher/agents.h"

#include "base/clock.h"
#include "base/settings.h"
#include "common/pool.h"
#include "control/local_step.h"
#include "launcher/state.h"

/* No host has this name, which stands for all names of this machine. */
static const char here[] = "";

struct kn_agent_record *kn_agents_get(const struct kn_launcher *launcher, uint32_t number)
{
    return launcher->agents.items[number];
}

static const char *key_of(const struct kn_launcher *launcher, const char *host)
{
    return kn_plan_is_here(launcher->plan, host) ? here : kn_word_lower(host);
}

struct kn_agent_record *kn_agents_find(const struct kn_launcher *launcher, const char *host)
{
    return kn_table_get(&launcher->agents.by_name, host)
               ?: kn_table_get(&launcher->agents.by_name, key_of(launcher, host));
}

static struct kn_agent_record *record_for(struct kn_launcher *launcher,
                                          const struct kn_login *login,
                                          struct kn_agent_record ***fresh, size_t *fresh_count)
{
    struct kn_agent_record *agent = kn_table_get(&launcher->agents.by_name, login->host);
    if (agent)
        return agent;
    const char *key = key_of(launcher, login->host);
    agent = kn_table_get(&launcher->agents.by_name, key);
    if (!agent) {
        agent = kn_pool_alloc(1, sizeof *agent);
        *agent = (struct kn_agent_record){.login = *login, .is_forked = key == here};
        KN_APPEND(*fresh, *fresh_count) = agent;
        kn_table_put(&launcher->agents.by_name, key, agent);
    }
    kn_table_put(&launcher->agents.by_name, login->host, agent);
    return agent;
}

/* Starts those of the new agents that are forked, or those that are not. */
static void start(struct kn_launcher *launcher, const struct kn_launch_method *method,
                  struct kn_agent_record **fresh, size_t count, bool forked)
{
    if (!count)
        return;
    uint32_t first = launcher->agents.count;
    struct kn_login *logins = kn_pool_alloc(count, sizeof *logins);
    for (size_t i = 0; i < count; i++) {
        if (fresh[i]->is_forked != forked)
            continue;
        fresh[i]->number = launcher->agents.count;
        logins[launcher->agents.count - first] = fresh[i]->login;
        KN_APPEND(launcher->agents.items, launcher->agents.count) = fresh[i];
    }
    kn_tree_grow(&launcher->tree, method, first, logins, launcher->agents.count - first);
}

static struct kn_launch_method local_method(const struct kn_launch_plan *plan,
                                            struct kn_agent_record *only)
{
    struct kn_launch_method fork = {.kind = KN_LAUNCH_FORK,
                                    .fan_out = INT32_MAX,
                                    .simulates = plan->method.simulates,
                                    .is_in_batch_job = plan->method.is_in_batch_job,
                                    .tolerates_failures = plan->method.tolerates_failures,
                                    .silence_ms = plan->method.silence_ms};
    const struct kn_login node = {.host = kn_env("SLURMD_NODENAME")};
    if (only && only->is_forked && node.host && plan->method.kind == KN_LAUNCH_SRUN &&
        !plan->world.is_adopted && kn_allocation_is_command_of_slurm_script()) {
        int64_t timeout = kn_setting_duration(KOINE_CONNECT_TIME);
        if (plan->options.timeout_seconds)
            timeout = KN_MIN(timeout, plan->options.timeout_seconds * KN_SECOND / 2);
        fork.step = kn_local_step_start(kn_launch_method_srun(&plan->method, &node, 1),
                                        plan->method.environment, timeout);
        only->is_in_local_step = fork.step.pid;
    }
    fork.ends_step = fork.step.pid || kn_allocation_ends_with_process();
    return fork;
}

size_t kn_agents_assign(struct kn_launcher *launcher, struct kn_world *world, uint32_t world_id,
                        const struct kn_login **host_of_rank)
{
    const struct kn_launch_plan *plan = launcher->plan;
    struct kn_agent_record **fresh = NULL;
    size_t fresh_count = 0;
    struct kn_agent_record **records = kn_pool_alloc(world->size, sizeof *records);
    /* Agents outlast the world that they are started for. */
    struct kn_pool *of_world = kn_pool_use(NULL);
    for (uint32_t rank = 0; rank < world->size; rank++)
        records[rank] = record_for(launcher, host_of_rank[rank], &fresh, &fresh_count);

    /* Once a Slurm step is needed, this host joins it, so that Slurm accounts for all ranks. */
    bool is_one_step = plan->method.kind == KN_LAUNCH_SRUN && fresh_count > 1;
    for (size_t i = 0; i < fresh_count; i++)
        fresh[i]->is_forked = plan->method.simulates || (fresh[i]->is_forked && !is_one_step);
    const struct kn_launch_method fork =
        local_method(plan, world_id == 0 && fresh_count == 1 ? fresh[0] : NULL);
    start(launcher, &fork, fresh, fresh_count, true);
    start(launcher, &plan->method, fresh, fresh_count, false);
    kn_pool_use(of_world);

    size_t with_ranks = 0;
    world->agent_of_rank = kn_pool_alloc(world->size, sizeof *world->agent_of_rank);
    for (uint32_t rank = 0; rank < world->size; rank++) {
        world->agent_of_rank[rank] = records[rank]->number;
        with_ranks += records[rank]->latest_world != world_id + 1;
        records[rank]->latest_world = world_id + 1;
    }
    return with_ranks;
}

void kn_agents_order(struct kn_launcher *launcher, enum kn_control_message_type type,
                     uint32_t world, uint32_t value, struct kn_view body)
{
    kn_tree_send(
        &launcher->tree,
        &(struct kn_control_message){
            .type = type, .agent = KN_EVERY, .world = world, .value = value, .body = body});
}

void kn_agents_reply(struct kn_launcher *launcher, const struct kn_control_message *request,
                     const char *text)
{
    struct kn_control_message reply = *request;
    reply.type = KN_ORDER_REPLY;
    reply.body = kn_view_of_text(text);
    kn_tree_send(&launcher->tree, &reply);
}
