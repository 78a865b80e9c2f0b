#include "control/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/die.h"
#include "common/pool.h"
#include "control/process.h"
#include "control/stream.h"

#define LOGIN_CHECK_TIME KN_SECOND
enum { KEPT_ERROR_BYTES = 4096, MOST_HOSTS_NAMED = 8 };

struct kn_branch {
    struct kn_branch *next;
    struct kn_tree *tree;
    uint32_t first;
    size_t count;
    const char *hosts, *command; /* for messages */
    pid_t pid;                   /* 0 once it has ended */
    bool has_answered, is_abandoned;
    struct kn_writer orders;
    struct kn_reader reports, errors;
    const char *last_errors;

    /* The agents that the command itself starts and that have not reported; NULL for the others. */
    const char **silent_hosts;
    size_t login_count, silent_count;
    /* Counted in checks, so that the time for which the job is suspended is left out. */
    int64_t waited, warn_at, give_up_at;
};

static void check_logins(struct kn_timer *timer);

static void note_answer(struct kn_branch *branch, size_t index)
{
    branch->has_answered = true;
    if (index < branch->login_count && branch->silent_hosts[index]) {
        branch->silent_hosts[index] = NULL;
        branch->silent_count--;
    }
}

static void read_reports(struct kn_reader *reader)
{
    struct kn_branch *branch = KN_CONTAINER(reader, struct kn_branch, reports);
    struct kn_bytes *bytes = &reader->bytes;
    for (char *end; bytes->size && (end = memchr(bytes->data, '\n', bytes->size));) {
        struct kn_view line = {bytes->data, (size_t)(end - bytes->data) + 1};
        kn_bytes_consume(bytes, line.size);
        uint32_t agent;
        if (kn_line_sender(line, &agent) && agent - branch->first < branch->count) {
            note_answer(branch, agent - branch->first);
            branch->tree->owner->line(branch->tree, agent, line);
        }
    }
}

static const char *as_one_line(const struct kn_bytes *bytes)
{
    return kn_words_join(kn_words_split(kn_pool_text(bytes->data, bytes->size), "\r\n"), "; ");
}

/* What ssh or srun says matters only if it fails, so the end of it is kept until then. */
static void read_errors(struct kn_reader *reader)
{
    struct kn_bytes *bytes = &reader->bytes;
    if (bytes->size > KEPT_ERROR_BYTES)
        kn_bytes_consume(bytes, bytes->size - KEPT_ERROR_BYTES);
    if (!reader->open && bytes->size)
        KN_CONTAINER(reader, struct kn_branch, errors)->last_errors = as_one_line(bytes);
}

/* Only a step's srun hears of such things as a rank that was killed for want of memory. */
static void show_errors(struct kn_reader *reader)
{
    struct kn_tree *tree = KN_CONTAINER(reader, struct kn_branch, errors)->tree;
    if (!reader->open && reader->bytes.size)
        tree->owner->note(tree, as_one_line(&reader->bytes));
}

/* A forked agent must not hold its siblings' pipes open. The event loop is still the parent's, so
 * the watches are left as they are. */
static void close_in_child(const struct kn_tree *tree)
{
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next) {
        close(branch->orders.fd);
        if (branch->orders.watch.started)
            close(branch->orders.watch.fd);
        if (branch->reports.open)
            close(branch->reports.watch.fd);
    }
}

static pid_t fork_agent(struct kn_tree *tree, const int orders[2], const int reports[2])
{
    pid_t pid = fork();
    if (pid == 0) {
        close(orders[1]);
        close(reports[0]);
        close_in_child(tree);
        setpgid(0, 0);
        tree->owner->forked(orders[0], reports[1]);
    }
    return pid;
}

static pid_t run_command(struct kn_branch *branch, struct kn_words command, char **environment,
                         int input, int output)
{
    int errors[2];
    kn_must(pipe2(errors, O_CLOEXEC), "create a pipe");
    kn_reader_open(&branch->errors, errors[0], read_errors);
    pid_t pid =
        kn_process_start(&(struct kn_process){.file = command.items[0],
                                              .arguments = command.items,
                                              .environment = environment ? environment : environ,
                                              .standard_fds = {input, output, errors[1]}});
    close(errors[1]);
    return pid;
}

static void send_setup(struct kn_branch *branch, const struct kn_launch_method *method,
                       const struct kn_login *logins)
{
    struct kn_bytes body = {0};
    kn_bytes_put_text(&body, KOINE_VERSION);
    kn_bytes_put_number(&body, method->kind);
    kn_bytes_put_words(&body, method->command);
    kn_bytes_put_text(&body, method->agent_path);
    kn_bytes_put_number(&body, method->fan_out);
    kn_bytes_put_number(&body, method->simulates);
    kn_bytes_put_number(&body, method->is_in_batch_job);
    kn_bytes_put_number(&body, method->ends_step);
    kn_bytes_put_number(&body, method->kind == KN_LAUNCH_SRUN || method->step.pid);
    kn_bytes_put_number(&body, method->warning_ms);
    kn_bytes_put_number(&body, method->limit_ms);
    kn_bytes_put_number(&body, branch->first);
    kn_bytes_put_number(&body, (uint32_t)branch->count);
    for (size_t i = 0; i < branch->count; i++) {
        kn_bytes_put_text(&body, logins[i].host);
        kn_bytes_put_text(&body, logins[i].user);
        kn_bytes_put_text(&body, logins[i].port);
    }
    kn_control_message_put(&branch->orders.bytes,
                           &(struct kn_control_message){.type = KN_ORDER_SETUP,
                                                        .agent = KN_EVERY,
                                                        .body = kn_view_of_bytes(&body)});
    kn_bytes_free(&body);
}

static void await_login(struct kn_tree *tree, struct kn_branch *branch,
                        const struct kn_launch_method *method, const struct kn_login *logins)
{
    bool is_srun = method->kind == KN_LAUNCH_SRUN;
    branch->login_count = branch->silent_count = is_srun ? branch->count : 1;
    branch->silent_hosts = kn_pool_alloc(branch->login_count, sizeof *branch->silent_hosts);
    for (size_t i = 0; i < branch->login_count; i++)
        branch->silent_hosts[i] = logins[i].host;
    branch->warn_at = method->warning_ms * KN_MILLISECOND;
    /* A step may rightly wait for resources that an earlier one holds. */
    branch->give_up_at = is_srun ? INT64_MAX : method->limit_ms * KN_MILLISECOND;
    kn_timer_start(&tree->login_timer, LOGIN_CHECK_TIME, check_logins);
}

static struct kn_running_agent start_agent(struct kn_tree *tree, struct kn_branch *branch,
                                           const struct kn_launch_method *method,
                                           const struct kn_login *logins)
{
    int orders[2];
    int reports[2];
    kn_must(pipe2(orders, O_CLOEXEC), "create a pipe");
    kn_must(pipe2(reports, O_CLOEXEC), "create a pipe");
    pid_t pid;
    if (method->kind == KN_LAUNCH_FORK) {
        pid = fork_agent(tree, orders, reports);
    } else {
        pid = run_command(branch, kn_launch_method_command(method, logins, branch->count),
                          method->environment, orders[0], reports[1]);
        await_login(tree, branch, method, logins);
    }
    if (pid < 0)
        tree->owner->lost(tree, kn_pool_format("cannot start ranks on %s: cannot run %s: %s",
                                               branch->hosts, branch->command, strerror(errno)));
    close(orders[0]);
    close(reports[1]);
    return (struct kn_running_agent){
        .pid = KN_MAX(pid, 0), .orders_fd = orders[1], .reports_fd = reports[0]};
}

static void open_branch(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                        const struct kn_login *logins, size_t count)
{
    struct kn_branch *branch = kn_pool_alloc(1, sizeof *branch);
    bool is_here = method->kind == KN_LAUNCH_FORK;
    *branch = (struct kn_branch){.tree = tree,
                                 .first = first,
                                 .count = count,
                                 .hosts = logins->host,
                                 .command = is_here ? "its agent" : method->command.items[0],
                                 .has_answered = is_here};
    if (method->kind == KN_LAUNCH_SRUN && count > 1)
        branch->hosts = kn_pool_format("%s to %s", logins->host, logins[count - 1].host);

    struct kn_running_agent agent =
        method->step.pid ? method->step : start_agent(tree, branch, method, logins);
    if (method->step.pid)
        kn_reader_open(&branch->errors, agent.errors_fd, show_errors);
    branch->pid = agent.pid;
    branch->orders.fd = kn_make_nonblocking(agent.orders_fd);
    branch->reports.watch.yields = true;
    kn_reader_open(&branch->reports, agent.reports_fd, read_reports);
    send_setup(branch, method, logins);
    branch->next = tree->branches;
    tree->branches = branch;
}

void kn_tree_grow(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                  const struct kn_login *logins, size_t count)
{
    size_t branch_count = count < method->fan_out ? count : method->fan_out;
    for (size_t i = 0; i < branch_count && !tree->ending; i++) {
        size_t start = count * i / branch_count;
        size_t end = count * (i + 1) / branch_count;
        open_branch(tree, method, first + (uint32_t)start, logins + start, end - start);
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

void kn_tree_join(struct kn_tree *tree, struct kn_view setup, struct kn_agent_identity *identity)
{
    const char *version = kn_view_take_text(&setup);
    if (strcmp(version, KOINE_VERSION) != 0)
        kn_die("this host has Koine %s, but the job was started by %s", KOINE_VERSION, version);
    struct kn_launch_method method = {0};
    method.kind = kn_view_take_number(&setup);
    method.command = kn_view_take_words(&setup);
    method.agent_path = kn_view_take_text(&setup);
    method.fan_out = kn_view_take_number(&setup);
    method.simulates = kn_view_take_number(&setup);
    method.is_in_batch_job = kn_view_take_number(&setup);
    method.ends_step = kn_view_take_number(&setup);
    bool is_slurm_task = kn_view_take_number(&setup);
    method.warning_ms = kn_view_take_number(&setup);
    method.limit_ms = kn_view_take_number(&setup);
    uint32_t first = kn_view_take_number(&setup);
    size_t count = kn_view_take_number(&setup);
    struct kn_login *logins = kn_pool_alloc(count, sizeof *logins);
    for (size_t i = 0; i < count; i++) {
        logins[i].host = kn_view_take_text(&setup);
        logins[i].user = kn_view_take_text(&setup);
        logins[i].port = kn_view_take_text(&setup);
    }

    size_t index = method.kind == KN_LAUNCH_SRUN ? find_slurm_node(logins, count) : 0;
    *identity = (struct kn_agent_identity){.agent = first + (uint32_t)index,
                                           .host = logins[index].host,
                                           .is_forked = method.kind == KN_LAUNCH_FORK,
                                           .is_simulated = method.simulates,
                                           .is_in_batch_job = method.is_in_batch_job,
                                           .ends_step = method.ends_step,
                                           .is_slurm_task = is_slurm_task};
    if (method.kind != KN_LAUNCH_SRUN)
        kn_tree_grow(tree, &method, first + 1, logins + 1, count - 1);
}

static void close_orders(struct kn_branch *branch)
{
    int fd = branch->orders.fd;
    kn_writer_detach(&branch->orders);
    close(fd);
}

static void abandon(struct kn_branch *branch)
{
    branch->is_abandoned = true;
    close_orders(branch);
    if (branch->pid)
        kill(branch->pid, SIGTERM);
}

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
    const struct kn_bytes *errors = &branch->errors.bytes;
    return kn_pool_format("%s has brought no answer in %lld s%s%s", branch->command,
                          (long long)(branch->waited / KN_SECOND), errors->size ? ": " : "",
                          errors->size ? as_one_line(errors) : "");
}

static void check_logins(struct kn_timer *timer)
{
    struct kn_tree *tree = KN_CONTAINER(timer, struct kn_tree, login_timer);
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next) {
        branch->waited += LOGIN_CHECK_TIME;
        /* An answer may have come while reading was held back. */
        if (branch->pid && branch->silent_count &&
            branch->waited >= KN_MIN(branch->warn_at, branch->give_up_at))
            kn_reader_drain(&branch->reports);
        if (!branch->pid || !branch->silent_count || branch->is_abandoned)
            continue;
        if (branch->waited >= branch->give_up_at) {
            abandon(branch);
            tree->owner->lost(tree, kn_pool_format("cannot start ranks on %s: %s", branch->hosts,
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

void kn_tree_send(struct kn_tree *tree, const struct kn_control_message *order)
{
    tree->ending |= order->type == KN_ORDER_END;
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next) {
        if (order->agent != KN_EVERY && order->agent - branch->first >= branch->count)
            continue;
        kn_control_message_put(&branch->orders.bytes, order);
        kn_writer_flush(&branch->orders);
        /* A failed job does not wait for a login that may hang. */
        if (order->type == KN_ORDER_END && order->value && !branch->has_answered)
            abandon(branch);
    }
}

void kn_tree_reaped(struct kn_tree *tree, pid_t pid, int wait_status)
{
    struct kn_branch *branch = tree->branches;
    while (branch && branch->pid != pid)
        branch = branch->next;
    if (!branch)
        return;
    branch->pid = 0;
    kn_reader_drain(&branch->reports);
    kn_reader_close(&branch->reports);
    kn_reader_drain(&branch->errors);
    kn_reader_close(&branch->errors);
    close_orders(branch);
    if (branch->is_abandoned || (tree->ending && wait_status == 0))
        return;
    tree->owner->lost(
        tree, kn_pool_format("%s %s: %s %s%s%s",
                             branch->has_answered ? "lost the ranks on" : "cannot start ranks on",
                             branch->hosts, branch->command, kn_process_describe_end(wait_status),
                             branch->last_errors ? ": " : "",
                             branch->last_errors ? branch->last_errors : ""));
}

void kn_tree_cut(struct kn_tree *tree)
{
    tree->ending = true;
    for (struct kn_branch *branch = tree->branches; branch; branch = branch->next)
        abandon(branch);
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
        if (branch->pid)
            return false;
    return true;
}
