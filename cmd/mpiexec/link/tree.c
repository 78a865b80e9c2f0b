#include "link/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/die.h"
#include "common/pool.h"
#include "link/process.h"
#include "link/stream.h"

#define LOGIN_CHECK_TIME KN_SECOND
enum { KEPT_ERROR_BYTES = 4096, MOST_HOSTS_NAMED = 8 };

struct link {
    struct link *next;
    uint32_t first;
    size_t count;
    const char *hosts, *command; /* for messages */
    pid_t pid;                   /* 0 once it has ended */
    bool has_answered, is_abandoned;
    struct kn_writer orders;
    struct kn_reader reports, errors;
    const char *last_words;

    /* The agents that the command itself starts and that have not reported; NULL for the others. */
    const char **silent_hosts;
    size_t login_count, silent_count;
    /* Counted in checks, so that the time for which the job is suspended is left out. */
    int64_t waited, warn_at, give_up_at;
};

static struct tree {
    const struct kn_tree_owner *owner;
    struct link *links;
    bool ending;
    struct kn_timer login_timer;
} tree;

static void check_logins(void);

void kn_tree_init(const struct kn_tree_owner *owner)
{
    /* A forked agent must not hold its siblings' links open. The event loop is still the
     * parent's, so the watches are left as they are. */
    for (struct link *link = tree.links; link; link = link->next) {
        close(link->orders.fd);
        if (link->orders.watch.started)
            close(link->orders.watch.fd);
        if (link->reports.open)
            close(link->reports.watch.fd);
    }
    tree = (struct tree){.owner = owner, .login_timer.expired = check_logins};
}

static void note_answer(struct link *link, size_t index)
{
    link->has_answered = true;
    if (index < link->login_count && link->silent_hosts[index]) {
        link->silent_hosts[index] = NULL;
        link->silent_count--;
    }
}

static void read_reports(struct kn_reader *reader)
{
    struct link *link = KN_CONTAINER(reader, struct link, reports);
    struct kn_bytes *bytes = &reader->bytes;
    for (char *end; bytes->size && (end = memchr(bytes->data, '\n', bytes->size));) {
        struct kn_span line = {bytes->data, (size_t)(end - bytes->data) + 1};
        kn_bytes_consume(bytes, line.size);
        uint32_t agent;
        if (kn_line_sender(line, &agent) && agent - link->first < link->count) {
            note_answer(link, agent - link->first);
            tree.owner->line(agent, line);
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
        KN_CONTAINER(reader, struct link, errors)->last_words = as_one_line(bytes);
}

/* Only a step's srun hears of such things as a rank that was killed for want of memory. */
static void show_errors(struct kn_reader *reader)
{
    if (!reader->open && reader->bytes.size)
        tree.owner->note(as_one_line(&reader->bytes));
}

static pid_t fork_agent(const int orders[2], const int reports[2])
{
    pid_t pid = fork();
    if (pid == 0) {
        close(orders[1]);
        close(reports[0]);
        setpgid(0, 0);
        tree.owner->forked(orders[0], reports[1]);
    }
    return pid;
}

static pid_t run_launcher(struct link *link, struct kn_words command, char **environment, int input,
                          int output)
{
    int errors[2];
    kn_must(pipe2(errors, O_CLOEXEC), "create a pipe");
    kn_reader_open(&link->errors, errors[0], read_errors);
    pid_t pid =
        kn_process_start(&(struct kn_process){.file = command.items[0],
                                              .arguments = command.items,
                                              .environment = environment ? environment : environ,
                                              .standard_fds = {input, output, errors[1]}});
    close(errors[1]);
    return pid;
}

static void send_setup(struct link *link, const struct kn_launcher *launcher,
                       const struct kn_login *logins)
{
    struct kn_bytes body = {0};
    kn_bytes_put_text(&body, KOINE_VERSION);
    kn_bytes_put_number(&body, launcher->kind);
    kn_bytes_put_words(&body, launcher->command);
    kn_bytes_put_text(&body, launcher->agent_path);
    kn_bytes_put_number(&body, launcher->fan_out);
    kn_bytes_put_number(&body, launcher->simulates);
    kn_bytes_put_number(&body, launcher->is_in_batch_job);
    kn_bytes_put_number(&body, launcher->ends_step);
    kn_bytes_put_number(&body, launcher->kind == KN_LAUNCH_SRUN || launcher->step.pid);
    kn_bytes_put_number(&body, launcher->warning_ms);
    kn_bytes_put_number(&body, launcher->limit_ms);
    kn_bytes_put_number(&body, link->first);
    kn_bytes_put_number(&body, (uint32_t)link->count);
    for (size_t i = 0; i < link->count; i++) {
        kn_bytes_put_text(&body, logins[i].host);
        kn_bytes_put_text(&body, logins[i].user);
        kn_bytes_put_text(&body, logins[i].port);
    }
    kn_message_put(&link->orders.bytes, &(struct kn_message){.type = KN_ORDER_SETUP,
                                                             .agent = KN_EVERY,
                                                             .body = kn_span_of_bytes(&body)});
    kn_bytes_free(&body);
}

static void await_login(struct link *link, const struct kn_launcher *launcher,
                        const struct kn_login *logins)
{
    bool is_srun = launcher->kind == KN_LAUNCH_SRUN;
    link->login_count = link->silent_count = is_srun ? link->count : 1;
    link->silent_hosts = kn_pool_alloc(link->login_count, sizeof *link->silent_hosts);
    for (size_t i = 0; i < link->login_count; i++)
        link->silent_hosts[i] = logins[i].host;
    link->warn_at = launcher->warning_ms * KN_MILLISECOND;
    /* A step may rightly wait for resources that an earlier one holds. */
    link->give_up_at = is_srun ? INT64_MAX : launcher->limit_ms * KN_MILLISECOND;
    kn_timer_start(&tree.login_timer, LOGIN_CHECK_TIME);
}

static struct kn_running_agent start_agent(struct link *link, const struct kn_launcher *launcher,
                                           const struct kn_login *logins)
{
    int orders[2];
    int reports[2];
    kn_must(pipe2(orders, O_CLOEXEC), "create a pipe");
    kn_must(pipe2(reports, O_CLOEXEC), "create a pipe");
    pid_t pid;
    if (launcher->kind == KN_LAUNCH_FORK) {
        pid = fork_agent(orders, reports);
    } else {
        pid = run_launcher(link, kn_launcher_command(launcher, logins, link->count),
                           launcher->environment, orders[0], reports[1]);
        await_login(link, launcher, logins);
    }
    if (pid < 0)
        tree.owner->lost(kn_pool_format("cannot start ranks on %s: cannot run %s: %s", link->hosts,
                                        link->command, strerror(errno)));
    close(orders[0]);
    close(reports[1]);
    return (struct kn_running_agent){
        .pid = KN_MAX(pid, 0), .orders_fd = orders[1], .reports_fd = reports[0]};
}

static void open_link(const struct kn_launcher *launcher, uint32_t first,
                      const struct kn_login *logins, size_t count)
{
    struct link *link = kn_pool_alloc(1, sizeof *link);
    bool is_here = launcher->kind == KN_LAUNCH_FORK;
    *link = (struct link){.first = first,
                          .count = count,
                          .hosts = logins->host,
                          .command = is_here ? "its agent" : launcher->command.items[0],
                          .has_answered = is_here};
    if (launcher->kind == KN_LAUNCH_SRUN && count > 1)
        link->hosts = kn_pool_format("%s to %s", logins->host, logins[count - 1].host);

    struct kn_running_agent agent =
        launcher->step.pid ? launcher->step : start_agent(link, launcher, logins);
    if (launcher->step.pid)
        kn_reader_open(&link->errors, agent.errors_fd, show_errors);
    link->pid = agent.pid;
    link->orders.fd = kn_make_nonblocking(agent.orders_fd);
    link->reports.watch.yields = true;
    kn_reader_open(&link->reports, agent.reports_fd, read_reports);
    send_setup(link, launcher, logins);
    link->next = tree.links;
    tree.links = link;
}

void kn_tree_grow(const struct kn_launcher *launcher, uint32_t first, const struct kn_login *logins,
                  size_t count)
{
    size_t branches = count < launcher->fan_out ? count : launcher->fan_out;
    for (size_t i = 0; i < branches && !tree.ending; i++) {
        size_t start = count * i / branches;
        size_t end = count * (i + 1) / branches;
        open_link(launcher, first + (uint32_t)start, logins + start, end - start);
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

void kn_tree_join(struct kn_span setup, struct kn_identity *identity)
{
    const char *version = kn_span_take_text(&setup);
    if (strcmp(version, KOINE_VERSION) != 0)
        kn_die("this host has Koine %s, but the job was started by %s", KOINE_VERSION, version);
    struct kn_launcher launcher = {0};
    launcher.kind = kn_span_take_number(&setup);
    launcher.command = kn_span_take_words(&setup);
    launcher.agent_path = kn_span_take_text(&setup);
    launcher.fan_out = kn_span_take_number(&setup);
    launcher.simulates = kn_span_take_number(&setup);
    launcher.is_in_batch_job = kn_span_take_number(&setup);
    launcher.ends_step = kn_span_take_number(&setup);
    bool is_slurm_task = kn_span_take_number(&setup);
    launcher.warning_ms = kn_span_take_number(&setup);
    launcher.limit_ms = kn_span_take_number(&setup);
    uint32_t first = kn_span_take_number(&setup);
    size_t count = kn_span_take_number(&setup);
    struct kn_login *logins = kn_pool_alloc(count, sizeof *logins);
    for (size_t i = 0; i < count; i++) {
        logins[i].host = kn_span_take_text(&setup);
        logins[i].user = kn_span_take_text(&setup);
        logins[i].port = kn_span_take_text(&setup);
    }

    size_t index = launcher.kind == KN_LAUNCH_SRUN ? find_slurm_node(logins, count) : 0;
    *identity = (struct kn_identity){.agent = first + (uint32_t)index,
                                     .host = logins[index].host,
                                     .is_forked = launcher.kind == KN_LAUNCH_FORK,
                                     .is_simulated = launcher.simulates,
                                     .is_in_batch_job = launcher.is_in_batch_job,
                                     .ends_step = launcher.ends_step,
                                     .is_slurm_task = is_slurm_task};
    if (launcher.kind != KN_LAUNCH_SRUN)
        kn_tree_grow(&launcher, first + 1, logins + 1, count - 1);
}

static void close_orders(struct link *link)
{
    int fd = link->orders.fd;
    kn_writer_detach(&link->orders);
    close(fd);
}

static void abandon(struct link *link)
{
    link->is_abandoned = true;
    close_orders(link);
    if (link->pid)
        kill(link->pid, SIGTERM);
}

static const char *name_silent_hosts(const struct link *link)
{
    struct kn_words hosts = {0};
    for (size_t i = 0; i < link->login_count && hosts.count < MOST_HOSTS_NAMED; i++)
        if (link->silent_hosts[i])
            kn_words_add(&hosts, link->silent_hosts[i]);
    const char *names = kn_words_join(hosts, ", ");
    size_t more = link->silent_count - hosts.count;
    return more ? kn_pool_format("%s and %zu more", names, more) : names;
}

static const char *describe_silence(const struct link *link)
{
    const struct kn_bytes *errors = &link->errors.bytes;
    return kn_pool_format("%s has brought no answer in %lld s%s%s", link->command,
                          (long long)(link->waited / KN_SECOND), errors->size ? ": " : "",
                          errors->size ? as_one_line(errors) : "");
}

static void check_logins(void)
{
    for (struct link *link = tree.links; link; link = link->next) {
        link->waited += LOGIN_CHECK_TIME;
        /* An answer may have come while reading was held back. */
        if (link->pid && link->silent_count &&
            link->waited >= KN_MIN(link->warn_at, link->give_up_at))
            kn_reader_drain(&link->reports);
        if (!link->pid || !link->silent_count || link->is_abandoned)
            continue;
        if (link->waited >= link->give_up_at) {
            abandon(link);
            tree.owner->lost(kn_pool_format("cannot start ranks on %s: %s", link->hosts,
                                            describe_silence(link)));
        } else if (link->waited >= link->warn_at) {
            link->warn_at = INT64_MAX;
            tree.owner->note(kn_pool_format("still waiting to start ranks on %s: %s",
                                            name_silent_hosts(link), describe_silence(link)));
        }
        kn_timer_start(&tree.login_timer, LOGIN_CHECK_TIME);
    }
}

void kn_tree_send(const struct kn_message *order)
{
    tree.ending |= order->type == KN_ORDER_END;
    for (struct link *link = tree.links; link; link = link->next) {
        if (order->agent != KN_EVERY && order->agent - link->first >= link->count)
            continue;
        kn_message_put(&link->orders.bytes, order);
        kn_writer_flush(&link->orders);
        /* A failed job does not wait for a login that may hang. */
        if (order->type == KN_ORDER_END && order->value && !link->has_answered)
            abandon(link);
    }
}

void kn_tree_reaped(pid_t pid, int wait_status)
{
    struct link *link = tree.links;
    while (link && link->pid != pid)
        link = link->next;
    if (!link)
        return;
    link->pid = 0;
    kn_reader_drain(&link->reports);
    kn_reader_close(&link->reports);
    kn_reader_drain(&link->errors);
    kn_reader_close(&link->errors);
    close_orders(link);
    if (link->is_abandoned || (tree.ending && wait_status == 0))
        return;
    tree.owner->lost(kn_pool_format(
        "%s %s: %s %s%s%s", link->has_answered ? "lost the ranks on" : "cannot start ranks on",
        link->hosts, link->command, kn_process_describe_end(wait_status),
        link->last_words ? ": " : "", link->last_words ? link->last_words : ""));
}

void kn_tree_cut(void)
{
    tree.ending = true;
    for (struct link *link = tree.links; link; link = link->next)
        abandon(link);
}

bool kn_tree_has_process(pid_t pid)
{
    for (struct link *link = tree.links; link; link = link->next)
        if (link->pid == pid)
            return true;
    return false;
}

bool kn_tree_is_empty(void)
{
    for (struct link *link = tree.links; link; link = link->next)
        if (link->pid)
            return false;
    return true;
}
