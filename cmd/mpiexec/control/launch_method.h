/* The ways to start an agent on a host, and the command line that each needs. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/words.h"
#include "control/nodes.h"

#define KN_AGENT_FLAG "--koine-agent"

/* With this, a running process starts mpiexec in order to spawn. It is the only rank of the first
 * world, and its PMI socket is mpiexec's standard input. Flags may follow. */
#define KN_ADOPT_FLAG "--koine-adopt"

enum kn_launch_kind {
    KN_LAUNCH_FORK, /* on this machine */
    KN_LAUNCH_SSH,
    KN_LAUNCH_SHELL, /* COMMAND HOST 'shell command', as rsh does */
    KN_LAUNCH_SRUN,  /* one step for all hosts, or for each component of a heterogeneous job */
    KN_LAUNCH_PBSDSH,
    KN_LAUNCH_BLAUNCH,
    KN_LAUNCH_QRSH,
    KN_LAUNCH_FLUX,
};

struct kn_running_agent {
    pid_t pid; /* of the command that runs it */
    int orders_fd, reports_fd;
    int errors_fd; /* of a local step's srun */
};

struct kn_launch_method {
    enum kn_launch_kind kind;
    struct kn_words command;
    const char *agent_path;
    uint32_t fan_out; /* the most agents that one process starts itself */
    bool simulates;   /* all hosts are really this machine */
    bool is_in_batch_job, tolerates_failures;
    bool ends_step;                /* a batch system kills what is left when such an agent exits */
    uint32_t warning_ms, limit_ms; /* after which a silent login is named, and given up */
    uint32_t silence_ms; /* with fault tolerance, after which a silent host is lost; or 0 */
    char **environment;  /* for the command; NULL for this process's own */
    struct kn_running_agent step; /* if it has a pid, it stands for the fork: see local_step.h */

    struct kn_nodes nodes;
    /* For hosts that are no nodes, and those on which the command fails to start an agent. */
    const struct kn_launch_method *fallback;
    const char *own_host;     /* the name by which agents call back */
    const char *silence_time; /* KOINE_SILENCE_TIME, since their launcher may pass no variables */
    struct kn_words
        job_folders;    /* NAME=path, such as the batch system's TMPDIR on the first host */
    const char *reason; /* why it was chosen, for the user; NULL if that is plain */
    bool explains;
};

struct kn_login {
    const char *host;
    const char *user, *port; /* NULL or empty for the default */
};

/* srun and its options, for a task on each of those hosts. */
struct kn_words kn_launch_method_srun(const struct kn_launch_method *method,
                                      const struct kn_login *logins, size_t count);

/* The host in a line such as "srun: error: n2: task 1: Killed" or "srun: error: Node failure on
 * n2"; or NULL. */
const char *kn_srun_failed_host(const char *line);

/* The command that runs mpiexec with those arguments on the host of logins[0], or with srun on all
 * `count` hosts. */
struct kn_words kn_launch_method_command(const struct kn_launch_method *method,
                                         const struct kn_login *logins, size_t count,
                                         struct kn_words arguments);

/* The method itself, or its fallback if it cannot reach that login. */
const struct kn_launch_method *kn_launch_method_for(const struct kn_launch_method *method,
                                                    const struct kn_login *login);

/* Whether the two may be in one branch. */
bool kn_launch_method_is_shared(const struct kn_launch_method *method, const struct kn_login *a,
                                const struct kn_login *b);

/* Whether its agents connect to their parent, and where they then find the secret: callback.h. */
bool kn_launch_method_calls_back(const struct kn_launch_method *method);
const char *kn_launch_method_secret_source(const struct kn_launch_method *method);
