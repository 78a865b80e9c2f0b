#include "control/launch_method.h"

#include "common/pool.h"

struct kn_words kn_launch_method_srun(const struct kn_launch_method *method,
                                      const struct kn_login *logins, size_t count)
{
    struct kn_words command = {0}, hosts = {0};
    kn_words_extend(&command, method->command);
    for (size_t i = 0; i < count; i++)
        kn_words_add(&hosts, logins[i].host);
    kn_words_add(&command, kn_pool_format("--nodes=%zu", count));
    kn_words_add(&command, kn_pool_format("--ntasks=%zu", count));
    kn_words_add(&command, kn_pool_format("--nodelist=%s", kn_words_join(hosts, ",")));
    kn_words_extend(&command, kn_words_split("--ntasks-per-node=1 --mpi=none --cpu-bind=none "
                                             "--kill-on-bad-exit --wait=0 --input=all --quiet",
                                             " "));
    return command;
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
        kn_words_extend(
            &command,
            kn_words_split("-T -oBatchMode=yes -oConnectTimeout=20 -oServerAliveInterval=30", " "));
    }
    add_login(&command, login);
    return command;
}

struct kn_words kn_launch_method_command(const struct kn_launch_method *method,
                                         const struct kn_login *logins, size_t count)
{
    bool is_srun = method->kind == KN_LAUNCH_SRUN;
    struct kn_words command =
        is_srun ? kn_launch_method_srun(method, logins, count) : remote_shell(method, logins);
    kn_words_add(&command, is_srun ? method->agent_path : kn_word_quote(method->agent_path));
    kn_words_add(&command, KN_AGENT_FLAG);
    return command;
}
