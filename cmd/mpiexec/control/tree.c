#include "control/tree.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "control/branch.h"
#include "control/heartbeats.h"

#define LOGIN_CHECK_TIME KN_SECOND
enum { MOST_HOSTS_NAMED = 8 };

static const char *name_silent_hosts(const struct kn_branch *branch)
{
    struct kn_words hosts = {0};
    for (size_t i = 0; i < branch->login_count && hosts.count < MOST_HOSTS_NAMED; i++)
        if (branch->silent_hosts[i])
            kn_words_add(&hosts, branch->silent_hosts[i]);
    const char *names = kn_words_join(hosts, ", ");
    size_t more = branch->silent_count - hosts.count;
    return more ? kn_pool_format("%s and %zu more", names, more) : names;
}

static const char *describe_silence(const struct kn_branch *branch)
{
    return kn_pool_format("%s has brought no answer in %lld s%s", branch->command,
                          (long long)(branch->waited / KN_SECOND), kn_branch_errors(branch));
}

static bool is_open(const struct kn_branch *branch)
{
    return branch->pid || branch->reports.open;
}

static void check_logins(struct kn_timer *timer)
{
    struct kn_tree *tree = KN_CONTAINER(timer, struct kn_tree, login_timer);
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next) {
        branch->waited += LOGIN_CHECK_TIME;
        /* An answer may have come while reading was held back. */
        if (is_open(branch) && branch->silent_count &&
            branch->waited >= KN_MIN(branch->warn_at, branch->give_up_at))
            kn_reader_drain(&branch->reports);
        if (!is_open(branch) || !branch->silent_count || branch->is_abandoned)
            continue;
        if (branch->waited >= branch->give_up_at) {
            kn_branch_abandon(branch);
            tree->owner->lost(tree, branch->setup.first, branch->setup.count,
                              kn_pool_format("cannot start ranks on %s: %s", branch->hosts,
                                             describe_silence(branch)));
        } else if (branch->waited >= branch->warn_at) {
            branch->warn_at = INT64_MAX;
            tree->owner->note(tree,
                              kn_pool_format("still waiting to start ranks on %s: %s",
                                             name_silent_hosts(branch), describe_silence(branch)));
        }
        kn_timer_start(&tree->login_timer, LOGIN_CHECK_TIME, check_logins);
    }
}

static void spread(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                   const struct kn_login *logins, size_t count)
{
    size_t branch_count = count < method->fan_out ? count : method->fan_out;
    for (size_t i = 0; i < branch_count && !tree->ending; i++) {
        size_t start = count * i / branch_count;
        size_t end = count * (i + 1) / branch_count;
        kn_branch_open(tree, method, first + (uint32_t)start, logins + start, end - start);
    }
}

void kn_tree_grow(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                  const struct kn_login *logins, size_t count)
{
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && kn_launch_method_is_shared(method, &logins[start], &logins[end]))
            end++;
        spread(tree, kn_launch_method_for(method, &logins[start]), first + (uint32_t)start,
               logins + start, end - start);
    }
    if (count && method->kind != KN_LAUNCH_FORK) {
        kn_timer_start(&tree->login_timer, LOGIN_CHECK_TIME, check_logins);
        kn_heartbeats_watch(tree, method);
    }
}

/* srun numbers its tasks in an order of its own, so an agent finds itself by name. */
static size_t find_slurm_node(const struct kn_login *logins, size_t count)
{
    const char *name = getenv("SLURMD_NODENAME");
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(logins[i].host, name) == 0)
            return i;
    kn_die("srun started an agent on %s, which is not a host of the job", name ? name : "a node");
}

/* After a login, a folder that the batch system made for the job is there only if hosts share it.
 */
static void use_job_folders(struct kn_words variables)
{
    for (size_t i = 0; i < variables.count; i++)
        if (access(strchr(variables.items[i], '=') + 1, W_OK) == 0)
            putenv(variables.items[i]);
}

void kn_tree_join(struct kn_tree *tree, struct kn_view body, struct kn_agent_identity *identity)
{
    const struct kn_setup setup = kn_setup_take(body);
    const struct kn_launch_method *method = &setup.method;
    size_t index = method->kind == KN_LAUNCH_SRUN ? find_slurm_node(setup.logins, setup.count) : 0;
    *identity = (struct kn_agent_identity){.agent = setup.first + (uint32_t)index,
                                           .host = setup.logins[index].host,
                                           .is_forked = method->kind == KN_LAUNCH_FORK,
                                           .is_simulated = method->simulates,
                                           .is_in_batch_job = method->is_in_batch_job,
                                           .ends_step = method->ends_step,
                                           .is_slurm_task = setup.is_slurm_task,
                                           .is_started_by_flux = method->kind == KN_LAUNCH_FLUX,
                                           .has_called_back = kn_launch_method_calls_back(method),
                                           .tolerates_failures = method->tolerates_failures,
                                           .heartbeat_interval = kn_heartbeat_interval(method)};
    use_job_folders(method->job_folders);
    if (identity->has_called_back)
        kn_setting_override(KOINE_SILENCE_TIME, method->silence_time);
    /* As after a login: ranks stay there if this host lacks the job's directory. */
    if (identity->has_called_back && chdir(getenv("HOME") ?: "/") != 0)
        kn_must(chdir("/"), "change to the root directory");
    if (method->kind != KN_LAUNCH_SRUN)
        kn_tree_grow(tree, method, setup.first + 1, setup.logins + 1, setup.count - 1);
}

void kn_tree_send(struct kn_tree *tree, const struct kn_control_message *order)
{
    tree->ending |= order->type == KN_ORDER_END;
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next) {
        if (branch->is_abandoned ||
            (order->agent != KN_EVERY && order->agent - branch->setup.first >= branch->setup.count))
            continue;
        kn_control_message_put(&branch->held_orders, order);
        kn_branch_flush(branch);
        /* A failed job does not wait for a login that may hang. */
        if (order->type == KN_ORDER_END && order->value && !branch->has_answered)
            kn_branch_abandon(branch);
    }
}

void kn_tree_reaped(struct kn_tree *tree, pid_t pid, int wait_status)
{
    struct kn_branch *branch = tree->branches;
    while (branch && branch->pid != pid)
        branch = branch->next;
    if (branch)
        kn_branch_reaped(branch, wait_status);
}

void kn_tree_cut(struct kn_tree *tree)
{
    tree->ending = true;
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        kn_branch_abandon(branch);
}

void kn_tree_kill(struct kn_tree *tree)
{
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        if (branch->pid)
            kill(branch->pid, SIGKILL);
}

void kn_tree_give_up(struct kn_tree *tree, uint32_t agent, const char *why)
{
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        if (agent - branch->setup.first < branch->setup.count)
            kn_branch_lose_agent(branch, agent - branch->setup.first, why);
}

bool kn_tree_has_process(const struct kn_tree *tree, pid_t pid)
{
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        if (branch->pid == pid)
            return true;
    return false;
}

bool kn_tree_is_empty(const struct kn_tree *tree)
{
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        if (is_open(branch))
            return false;
    return true;
}
