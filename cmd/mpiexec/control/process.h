/* Starting child processes, and making sure that none is left behind. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

struct kn_process {
    const char *file; /* looked up in this process's PATH unless it has a slash */
    char **arguments, **environment;
    const char *directory; /* NULL stays here */
    int standard_fds[3];
    int extra_fd, extra_fd_number; /* unused when zero */
    const cpu_set_t *cpus;         /* NULL leaves it unbound */
    size_t cpus_size;
    bool dies_with_parent;
    bool admits_debugger; /* even where Yama admits only ancestors */
    bool starts_stopped;  /* at its first instruction, until SIGCONT */
};

/* Lets this process open many descriptors, and inherit the orphans among its descendants. */
void kn_process_become_supervisor(void);
/* The limit from before that, which children get. */
struct rlimit kn_process_users_file_limit(void);

/* Renumbers a descriptor that stays open while many children start, which makes them quicker. */
int kn_process_set_aside(int fd);

/* Starts the leader of a new process group. Returns its id, or -1 with errno set. */
pid_t kn_process_start(const struct kn_process *process);

/* Kills and reaps every descendant, but for those in a session of their own if `spare_daemons`. */
void kn_process_kill_descendants(bool spare_daemons);

/* "exited with status 3" or "was killed by signal 11 (Segmentation fault)". */
const char *kn_process_describe_end(int wait_status);
