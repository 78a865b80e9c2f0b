#include "control/launch_method.h"

#include <string.h>

#include "common/pool.h"
#include "control/callback.h"

struct kn_words kn_launch_method_srun(const struct kn_launch_method *method,
                                      const struct kn_login *logins, size_t count)
{
    struct kn_words command = {0}, hosts = {0};
    kn_words_extend(&command, method->command);
    for (size_t i = 0; i < count; i++)
        kn_words_add(&hosts, logins[i].host);
    const char *component = kn_nodes_find(&method->nodes, logins->host);
    if (component)
        kn_words_add(&command, kn_pool_format("--het-group=%s", component));
    kn_words_add(&command, kn_pool_format("--nodes=%zu", count));
    kn_words_add(&command, kn_pool_format("--ntasks=%zu", count));
    kn_words_add(&command, kn_pool_format("--nodelist=%s", kn_words_join(hosts, ",")));
    const char *on_failure =
        method->tolerates_failures ? "--kill-on-bad-exit=0 --no-kill" : "--kill-on-bad-exit";
    kn_words_extend(&command,
                    kn_words_split(kn_pool_format("--ntasks-per-node=1 --mpi=none --cpu-bind=none "
                                                  "%s --wait=0 --input=all --quiet",
                                                  on_failure),
                                   " "));
    return command;
}

const char *kn_srun_failed_host(const char *line)
{
    const char *error = strstr(line, "error: ");
    error = error ? error + strlen("error: ") : "";
    if (kn_word_matches(error, "*:?task?[0-9]*:*"))
        return kn_pool_text(error, strcspn(error, ":"));
    return kn_word_matches(error, "Node?failure?on?*") ? strrchr(error, ' ') + 1 : NULL;
}

static void add_login(struct kn_words *command, const struct kn_login *login)
{
    if (login->user && *login->user) {
        kn_words_add(command, "-l");
        kn_words_add(command, login->user);
    }
    if (login->port && *login->port) {
        kn_words_add(command, "-p");
        kn_words_add(command, login->port);
    }
    kn_words_add(command, login->host);
}

static struct kn_words remote_shell(const struct kn_launch_method *method,
                                    const struct kn_login *login)
{
    struct kn_words command = {0};
    kn_words_extend(&command, method->command);
    if (method->kind == KN_LAUNCH_SSH) {
        if (!kn_word_matches(kn_words_join(command, "/"), "*/-[XY] */-[XY]/*"))
            kn_words_add(&command, "-x");
        /* ssh keeps the first value of an option, so the user's own, which come earlier, win. */
        kn_words_extend(&command, kn_words_split("-T -oBatchMode=yes -oConnectTimeout=20", " "));
        /* It gives up when a fourth probe is due, and three are unanswered. */
        const uint32_t seconds = method->silence_ms ? (method->silence_ms - 1) / 4000 + 1 : 30;
        kn_words_add(&command, kn_pool_format("-oServerAliveInterval=%u", seconds));
    }
    add_login(&command, login);
    return command;
}

static struct kn_words batch_launcher(const struct kn_launch_method *method, const char *host)
{
    const char *node = kn_nodes_find(&method->nodes, host) ?: host;
    struct kn_words command = {0};
    kn_words_extend(&command, method->command);
    if (method->kind == KN_LAUNCH_PBSDSH)
        kn_words_add(&command, "-n");
    kn_words_add(&command,
                 method->kind == KN_LAUNCH_FLUX ? kn_pool_format("--rank=%s", node) : node);
    if (method->kind == KN_LAUNCH_PBSDSH)
        kn_words_add(&command, "--");
    return command;
}

struct kn_words kn_launch_method_command(const struct kn_launch_method *method,
                                         const struct kn_login *logins, size_t count,
                                         struct kn_words arguments)
{
    enum kn_launch_kind kind = method->kind;
    bool is_login = kind == KN_LAUNCH_SSH || kind == KN_LAUNCH_SHELL;
    struct kn_words command = kind == KN_LAUNCH_SRUN ? kn_launch_method_srun(method, logins, count)
                              : is_login             ? remote_shell(method, logins)
                                                     : batch_launcher(method, logins->host);
    bool has_shell = is_login || kind == KN_LAUNCH_BLAUNCH || kind == KN_LAUNCH_QRSH;
    kn_words_add(&command, has_shell ? kn_word_quote(method->agent_path) : method->agent_path);
    for (size_t i = 0; i < arguments.count; i++)
        kn_words_add(&command, has_shell ? kn_word_quote(arguments.items[i]) : arguments.items[i]);
    return command;
}

const struct kn_launch_method *kn_launch_method_for(const struct kn_launch_method *method,
                                                    const struct kn_login *login)
{
    if (!method->fallback)
        return method;
    bool needs_login = (login->user && *login->user) || (login->port && *login->port);
    return needs_login || !kn_nodes_find(&method->nodes, login->host) ? method->fallback : method;
}

bool kn_launch_method_is_shared(const struct kn_launch_method *method, const struct kn_login *a,
                                const struct kn_login *b)
{
    if (method->kind == KN_LAUNCH_SRUN)
        return kn_nodes_find(&method->nodes, a->host) == kn_nodes_find(&method->nodes, b->host);
    return kn_launch_method_for(method, a) == kn_launch_method_for(method, b);
}

const char *kn_launch_method_secret_source(const struct kn_launch_method *method)
{
    switch (method->kind) {
    case KN_LAUNCH_PBSDSH:
        /* It passes on neither streams nor variables. Every task has the job's cookie, and whoever
         * knows that may start tasks in the job anyway. */
        return "PBS_JOBCOOKIE";
    case KN_LAUNCH_BLAUNCH:
    case KN_LAUNCH_FLUX:
        /* flux exec holds output back until a buffer is full, and blaunch may. */
        return KN_SECRET_VARIABLE;
    case KN_LAUNCH_QRSH:
        /* It stalls on much input, and writes variables to a file that all may read. */
        return KN_FROM_STDIN;
    default:
        return NULL;
    }
}

bool kn_launch_method_calls_back(const struct kn_launch_method *method)
{
    return kn_launch_method_secret_source(method);
}
