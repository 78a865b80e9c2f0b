#include "control/branch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "common/die.h"
#include "common/pool.h"
#include "control/process.h"

enum { KEPT_ERROR_BYTES = 4096 };

static void open_branch(struct kn_tree *tree, struct kn_setup setup, struct kn_bytes orders,
                        const char *earlier_failure);

/* Until an agent answers, another may have to start in its place, and get the same orders. */
static bool holds_orders(const struct kn_branch *branch)
{
    const struct kn_launch_method *method = &branch->setup.method;
    if (method->kind == KN_LAUNCH_FORK)
        return branch->tree->listener.has_ranks_port && !branch->tree->ending;
    return !branch->has_answered && kn_launch_method_calls_back(method);
}

void kn_branch_flush(struct kn_branch *branch)
{
    struct kn_bytes *held = &branch->held_orders;
    if (!held->size || holds_orders(branch))
        return;
    kn_bytes_append(&branch->orders.bytes, held->data, held->size);
    kn_bytes_consume(held, held->size);
    kn_writer_flush(&branch->orders);
}

static void flush_if_port_is_free(struct kn_tree *tree)
{
    for (struct kn_branch *branch = tree->branches; branch && !tree->listener.expected;
         branch = branch->next)
        kn_branch_flush(branch);
}

static void close_orders(struct kn_branch *branch)
{
    int fd = branch->orders.fd;
    kn_writer_detach(&branch->orders);
    close(fd);
}

void kn_branch_abandon(struct kn_branch *branch)
{
    branch->is_abandoned = true;
    kn_callback_cancel(&branch->tree->listener, &branch->callback);
    close_orders(branch);
    if (branch->has_connected)
        kn_reader_close(&branch->reports);
    if (branch->pid)
        kill(branch->pid, SIGTERM);
}

static void fail(struct kn_branch *branch, const char *why)
{
    struct kn_tree *tree = branch->tree;
    struct kn_setup setup = branch->setup;
    kn_branch_abandon(branch);
    if (branch->has_answered || !setup.method.fallback || tree->ending) {
        const char *earlier = branch->has_answered ? NULL : branch->earlier_failure;
        tree->owner->lost(
            tree, setup.first, setup.count,
            kn_pool_format("%s %s: %s%s%s",
                           branch->has_answered ? "lost the ranks on" : "cannot start ranks on",
                           branch->hosts, earlier ?: "", earlier ? "; then " : "", why));
        return;
    }
    setup.method = *setup.method.fallback;
    struct kn_bytes orders = branch->held_orders;
    branch->held_orders = (struct kn_bytes){0};
    open_branch(tree, setup, orders, why);
    flush_if_port_is_free(tree);
}

void kn_branch_lose_agent(struct kn_branch *branch, size_t index, const char *why)
{
    if (branch->is_abandoned)
        return;
    if (branch->setup.method.kind != KN_LAUNCH_SRUN) {
        fail(branch, why);
        return;
    }
    if (branch->agents[index].is_lost)
        return;
    branch->agents[index].is_lost = branch->has_lost_agent = true;
    const bool has_answered = !branch->silent_hosts[index];
    branch->silent_hosts[index] = NULL;
    branch->silent_count -= !has_answered;
    branch->tree->owner->lost(
        branch->tree, branch->setup.first + (uint32_t)index, 1,
        kn_pool_format("%s %s: %s%s", has_answered ? "lost the ranks on" : "cannot start ranks on",
                       branch->setup.logins[index].host, why,
                       has_answered ? "" : kn_branch_errors(branch)));
}

/* A launcher that fails on one host often fails on all, so only the first is named unasked. */
static void warn_of_fallback(const struct kn_branch *branch)
{
    struct kn_tree *tree = branch->tree;
    if (tree->has_warned_of_fallback && !branch->setup.method.explains)
        return;
    tree->has_warned_of_fallback = true;
    tree->owner->note(tree,
                      kn_pool_format("the ranks on %s start through %s, outside the job's "
                                     "limits and accounting, since %s",
                                     branch->hosts, branch->command, branch->earlier_failure));
}

static void note_answer(struct kn_branch *branch, size_t index)
{
    if (branch->earlier_failure && !branch->has_answered)
        warn_of_fallback(branch);
    branch->has_answered = true;
    if (index < branch->login_count)
        branch->agents[index].missed_heartbeats = 0;
    if (index < branch->login_count && branch->silent_hosts[index]) {
        branch->silent_hosts[index] = NULL;
        branch->silent_count--;
        kn_branch_flush(branch);
    }
}

static void read_reports(struct kn_reader *reader)
{
    struct kn_branch *branch = KN_CONTAINER(reader, struct kn_branch, reports);
    const struct kn_setup *setup = &branch->setup;
    struct kn_bytes *bytes = &reader->bytes;
    for (char *end; bytes->size && (end = memchr(bytes->data, '\n', bytes->size));) {
        struct kn_view line = {bytes->data, (size_t)(end - bytes->data) + 1};
        kn_bytes_consume(bytes, line.size);
        uint32_t agent;
        if (kn_line_sender(line, &agent) && agent - setup->first < setup->count) {
            note_answer(branch, agent - setup->first);
            branch->tree->owner->line(branch->tree, agent, line);
        } else {
            branch->has_said_goodbye = kn_callback_is_goodbye(line);
        }
    }
    if (reader->open || !branch->has_connected || branch->is_abandoned)
        return;
    if (branch->has_said_goodbye && branch->tree->ending)
        close_orders(branch);
    else if (branch->silence.has_expired)
        fail(branch, KN_SILENT_AGENT);
    else
        fail(branch, "the connection to its agent has ended");
}

static const char *as_one_line(const struct kn_bytes *bytes)
{
    return kn_words_join(kn_words_split(kn_pool_text(bytes->data, bytes->size), "\r\n"), "; ");
}

static void find_ended_task(struct kn_branch *branch, const char *line)
{
    const char *host = kn_srun_failed_host(line);
    for (size_t i = 0; host && i < branch->login_count; i++) {
        if (strcmp(branch->setup.logins[i].host, host) != 0 || branch->agents[i].is_lost)
            continue;
        kn_reader_drain(&branch->reports);
        kn_branch_lose_agent(branch, i, line);
    }
}

/* An srun that goes on without a task tells of that only in its errors. */
static void find_ended_tasks(struct kn_branch *branch, const struct kn_bytes *errors)
{
    const char *end = errors->size ? memrchr(errors->data, '\n', errors->size) : NULL;
    if (!end)
        return;
    struct kn_words lines =
        kn_words_split(kn_pool_text(errors->data, (size_t)(end - errors->data)), "\r\n");
    for (size_t i = 0; i < lines.count; i++)
        find_ended_task(branch, lines.items[i]);
}

/* What ssh or srun says matters only if it fails, so the end of it is kept until then. */
static void read_errors(struct kn_reader *reader)
{
    struct kn_branch *branch = KN_CONTAINER(reader, struct kn_branch, errors);
    struct kn_bytes *bytes = &reader->bytes;
    if (branch->setup.method.kind == KN_LAUNCH_SRUN && branch->setup.method.tolerates_failures)
        find_ended_tasks(branch, bytes);
    if (bytes->size > KEPT_ERROR_BYTES)
        kn_bytes_consume(bytes, bytes->size - KEPT_ERROR_BYTES);
    if (!reader->open && bytes->size)
        branch->last_errors = as_one_line(bytes);
}

/* Only a step's srun hears of such things as a rank that was killed for want of memory. */
static void show_errors(struct kn_reader *reader)
{
    struct kn_tree *tree = KN_CONTAINER(reader, struct kn_branch, errors)->tree;
    if (!reader->open && reader->bytes.size)
        tree->owner->note(tree, as_one_line(&reader->bytes));
}

const char *kn_branch_errors(const struct kn_branch *branch)
{
    const char *errors =
        branch->errors.bytes.size ? as_one_line(&branch->errors.bytes) : branch->last_errors;
    return errors ? kn_pool_format(": %s", errors) : "";
}

/* A forked agent must not hold its siblings' pipes open. The event loop is still the parent's, so
 * the watches are left as they are. */
static void close_in_child(const struct kn_tree *tree)
{
    if (tree->listener.expected)
        close(tree->listener.watch.fd);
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

/* Without an `output`, that goes with the errors. */
static pid_t run_command(struct kn_branch *branch, struct kn_words arguments, char **environment,
                         int input, const int *output)
{
    const struct kn_setup *setup = &branch->setup;
    struct kn_words command =
        kn_launch_method_command(&setup->method, setup->logins, setup->count, arguments);
    int errors[2];
    kn_must(pipe2(errors, O_CLOEXEC), "create a pipe");
    kn_reader_open(&branch->errors, errors[0], read_errors);
    pid_t pid = kn_process_start(
        &(struct kn_process){.file = command.items[0],
                             .arguments = command.items,
                             .environment = environment ? environment : environ,
                             .standard_fds = {input, output ? *output : errors[1], errors[1]}});
    close(errors[1]);
    return pid;
}

static void attach(struct kn_branch *branch, int orders_fd, int reports_fd)
{
    branch->orders.fd = kn_make_nonblocking(orders_fd);
    branch->reports.watch.yields = true;
    kn_reader_open(&branch->reports, reports_fd, read_reports);
    struct kn_bytes body = {0};
    kn_setup_put(&body, &branch->setup);
    kn_control_message_put(&branch->orders.bytes,
                           &(struct kn_control_message){.type = KN_ORDER_SETUP,
                                                        .agent = KN_EVERY,
                                                        .body = kn_view_of_bytes(&body)});
    kn_bytes_free(&body);
    if (holds_orders(branch))
        kn_writer_flush(&branch->orders);
    else
        kn_branch_flush(branch);
}

static void fail_to_run(struct kn_branch *branch, int error)
{
    branch->pid = 0;
    branch->has_answered = false;
    kn_reader_close(&branch->reports);
    fail(branch, kn_pool_format("cannot run %s: %s", branch->command, strerror(error)));
}

static void start_with_pipes(struct kn_branch *branch)
{
    const struct kn_launch_method *method = &branch->setup.method;
    int orders[2], reports[2];
    kn_must(pipe2(orders, O_CLOEXEC), "create a pipe");
    kn_must(pipe2(reports, O_CLOEXEC), "create a pipe");
    branch->pid = method->kind == KN_LAUNCH_FORK
                      ? fork_agent(branch->tree, orders, reports)
                      : run_command(branch, kn_words_split(KN_AGENT_FLAG, ""), method->environment,
                                    orders[0], &reports[1]);
    int error = errno;
    close(orders[0]);
    close(reports[1]);
    attach(branch, orders[1], reports[0]);
    if (branch->pid < 0)
        fail_to_run(branch, error);
}

static void take_connection(struct kn_callback *callback, int socket)
{
    struct kn_branch *branch = KN_CONTAINER(callback, struct kn_branch, callback);
    branch->has_connected = true;
    attach(branch, kn_must(fcntl(socket, F_DUPFD_CLOEXEC, 0), "copy a descriptor"), socket);
    kn_callback_watch_silence(&branch->silence, &branch->reports);
    flush_if_port_is_free(branch->tree);
}

static char **with_secret(char **variables, const char *secret)
{
    struct kn_words environment = {0};
    kn_words_add(&environment, kn_pool_format(KN_SECRET_VARIABLE "=%s", secret));
    for (variables = variables ?: environ; *variables; variables++)
        kn_words_add(&environment, *variables);
    return environment.items;
}

static void start_with_callback(struct kn_branch *branch)
{
    const struct kn_launch_method *method = &branch->setup.method;
    struct kn_callback_listener *listener = &branch->tree->listener;
    const char *source = kn_launch_method_secret_source(method);
    bool is_by_stdin = strcmp(source, KN_FROM_STDIN) == 0;
    bool is_by_variable = strcmp(source, KN_SECRET_VARIABLE) == 0;
    const char *secret = is_by_stdin || is_by_variable ? kn_callback_new_secret() : kn_env(source);
    branch->callback = (struct kn_callback){.connected = take_connection, .secret = secret};
    struct kn_reason why;
    if (secret ? !kn_callback_expect(listener, &branch->callback, &why)
               : !kn_decline(&why, "%s is not set", source)) {
        fail(branch, kn_pool_copy(why.text));
        return;
    }
    int input[2];
    kn_must(pipe2(input, O_CLOEXEC), "create a pipe");
    if (is_by_stdin)
        dprintf(input[1], "%s\n", secret);
    close(input[1]);
    branch->pid = run_command(
        branch, kn_callback_arguments(listener, &branch->callback, method->own_host, source),
        is_by_variable ? with_secret(method->environment, secret) : method->environment, input[0],
        NULL);
    int error = errno;
    close(input[0]);
    if (branch->pid < 0)
        fail_to_run(branch, error);
}

static void await_login(struct kn_branch *branch)
{
    const struct kn_setup *setup = &branch->setup;
    bool is_srun = setup->method.kind == KN_LAUNCH_SRUN;
    branch->login_count = branch->silent_count = is_srun ? setup->count : 1;
    branch->silent_hosts = kn_pool_alloc(branch->login_count, sizeof *branch->silent_hosts);
    branch->agents = kn_pool_alloc(branch->login_count, sizeof *branch->agents);
    for (size_t i = 0; i < branch->login_count; i++)
        branch->silent_hosts[i] = setup->logins[i].host;
    branch->warn_at = setup->method.warning_ms * KN_MILLISECOND;
    /* A step may rightly wait for resources that an earlier one holds. */
    branch->give_up_at = is_srun ? INT64_MAX : setup->method.limit_ms * KN_MILLISECOND;
}

static void open_branch(struct kn_tree *tree, struct kn_setup setup, struct kn_bytes orders,
                        const char *earlier_failure)
{
    const struct kn_launch_method *method = &setup.method;
    setup.is_slurm_task = method->kind == KN_LAUNCH_SRUN || method->step.pid;
    bool is_here = method->kind == KN_LAUNCH_FORK;
    struct kn_branch *branch = kn_pool_alloc(1, sizeof *branch);
    *branch = (struct kn_branch){.next = tree->branches,
                                 .tree = tree,
                                 .setup = setup,
                                 .hosts = setup.logins->host,
                                 .command = is_here ? "its agent" : method->command.items[0],
                                 .earlier_failure = earlier_failure,
                                 .has_answered = is_here,
                                 .orders.fd = -1,
                                 .held_orders = orders};
    tree->branches = branch;
    if (method->kind == KN_LAUNCH_SRUN && setup.count > 1)
        branch->hosts =
            kn_pool_format("%s to %s", setup.logins->host, setup.logins[setup.count - 1].host);
    if (!is_here)
        await_login(branch);

    if (method->step.pid) {
        branch->pid = method->step.pid;
        kn_reader_open(&branch->errors, method->step.errors_fd, show_errors);
        attach(branch, method->step.orders_fd, method->step.reports_fd);
    } else if (kn_launch_method_calls_back(method)) {
        start_with_callback(branch);
    } else {
        start_with_pipes(branch);
    }
}

void kn_branch_open(struct kn_tree *tree, const struct kn_launch_method *method, uint32_t first,
                    const struct kn_login *logins, size_t count)
{
    struct kn_setup setup = {.method = *method, .first = first, .logins = logins, .count = count};
    open_branch(tree, setup, (struct kn_bytes){0}, NULL);
}

void kn_branch_reaped(struct kn_branch *branch, int wait_status)
{
    branch->pid = 0;
    if (!branch->has_connected) {
        kn_reader_drain(&branch->reports);
        kn_reader_close(&branch->reports);
        close_orders(branch);
    }
    kn_reader_drain(&branch->errors);
    kn_reader_close(&branch->errors);
    if (branch->has_connected || branch->is_abandoned ||
        (branch->tree->ending && (wait_status == 0 || branch->has_lost_agent)))
        return;
    fail(branch, kn_pool_format("%s %s%s", branch->command, kn_process_describe_end(wait_status),
                                kn_branch_errors(branch)));
}
