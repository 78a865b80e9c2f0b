#include "wireup/slurm/tree.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/local_socket.h"
#include "base/memory.h"
#include "base/settings.h"
#include "wireup/number.h"
#include "wireup/slurm/bootstrap.h"
#include "wireup/stream.h"
#include "wireup/wireup.h"

static int parent = -1, *children, child_count;

char *kn_gather_buffer_extend(struct kn_gather_buffer *bytes, size_t more)
{
    bytes->start = kn_reallocate(bytes->start, bytes->length + more, 1);
    bytes->length += more;
    return bytes->start + bytes->length - more;
}

/* The first name of a list such as "rack[2-3]n[01-04,7],spare". The caller frees it. */
static char *first_node(const char *list)
{
    char *name = kn_allocate(strlen(list) + 1, 1), *to = name;
    for (const char *at = list; *at && *at != ','; at++) {
        if (*at != '[') {
            *to++ = *at;
            continue;
        }
        to = mempcpy(to, at + 1, strspn(at + 1, "0123456789"));
        at += strcspn(at, "]") - !strchr(at, ']');
    }
    return name;
}

static int count_local_ranks(void)
{
    int count = 1;
    for (const char *at = kn_env("SLURM_GTIDS"); *at; at++)
        count += *at == ',';
    return count;
}

static int await_local_ranks(uint64_t name, int count)
{
    int listener = kn_local_listen(name);
    if (listener < 0)
        return kn_fail(MPI_ERR_OTHER, "a Unix socket cannot listen: %s", kn_error_text(errno));
    int64_t timeout = kn_setting_duration(KOINE_START_TIME), deadline = kn_running_time() + timeout;
    while (child_count < count && kn_running_time() < deadline &&
           kn_stream_wait(listener, POLLIN, deadline)) {
        children[child_count] = kn_local_accept(listener);
        if (children[child_count] >= 0) {
            child_count++;
            deadline = kn_running_time() + timeout;
        }
    }
    close(listener);
    if (child_count < count)
        return kn_fail(MPI_ERR_OTHER,
                       "%d of this node's %d tasks did not call MPI_Init within "
                       "KOINE_START_TIME",
                       count - child_count, count + 1);
    return MPI_SUCCESS;
}

static int find_first_local_rank(uint64_t name)
{
    int64_t began = kn_running_time(), timeout = kn_setting_duration(KOINE_START_TIME);
    while ((parent = kn_local_connect(name)) < 0) {
        int64_t waited = kn_running_time() - began;
        if (waited >= timeout)
            return kn_fail(MPI_ERR_OTHER, "this node's first task did not call MPI_Init within "
                                          "KOINE_START_TIME");
        usleep(500 + KN_MIN(waited, KN_SECOND) / 8 / KN_MICROSECOND);
    }
    return MPI_SUCCESS;
}

static int join_nodes(uint64_t step, int others)
{
    char *first = first_node(kn_env("SLURM_STEP_NODELIST"));
    bool is_first = strcmp(first, kn_env("SLURMD_NODENAME")) == 0;
    int result = is_first ? kn_bootstrap_serve(step, children + child_count, others)
                          : kn_bootstrap_connect(step, first, &parent);
    free(first);
    if (is_first && result == MPI_SUCCESS)
        child_count += others;
    return result;
}

int kn_step_tree_join(uint64_t step)
{
    uint64_t name = step + kn_env_number("SLURM_NODEID");
    if (kn_env_number("SLURM_LOCALID") != 0)
        return find_first_local_rank(name);
    int neighbours = count_local_ranks() - 1, others = kn_env_number("SLURM_STEP_NUM_NODES") - 1;
    children = kn_allocate(neighbours + KN_MAX(others, 0), sizeof *children);
    KN_TRY(await_local_ranks(name, neighbours));
    return others > 0 ? join_nodes(step, others) : MPI_SUCCESS;
}

static bool send_bytes(int fd, const struct kn_gather_buffer *bytes)
{
    return kn_stream_write(fd, &bytes->length, sizeof bytes->length, KN_NEVER) &&
           kn_stream_write(fd, bytes->start, bytes->length, KN_NEVER);
}

static bool append_bytes(int fd, struct kn_gather_buffer *bytes)
{
    size_t more;
    return kn_stream_read(fd, &more, sizeof more, KN_NEVER) &&
           kn_stream_read(fd, kn_gather_buffer_extend(bytes, more), more, KN_NEVER);
}

/* The parent has ended. It has printed the reason, or srun has. */
static _Noreturn void exit_after_parent(void)
{
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

static bool gather(struct kn_gather_buffer *bytes)
{
    for (int i = 0; i < child_count; i++)
        if (!append_bytes(children[i], bytes))
            return false;
    if (parent >= 0) {
        bool was_sent = send_bytes(parent, bytes);
        bytes->length = 0;
        if (!was_sent || !append_bytes(parent, bytes))
            exit_after_parent();
    }
    /* Other nodes come last in the list, and have the further way to go. */
    for (int i = child_count - 1; i >= 0; i--)
        if (!send_bytes(children[i], bytes) && !kn_job.tolerates_failures)
            return false;
    return true;
}

int kn_step_tree_gather(struct kn_gather_buffer *bytes)
{
    if (gather(bytes))
        return MPI_SUCCESS;
    /* The rank that failed may be about to say why, and to end the step. */
    sleep(1);
    return kn_fail(MPI_ERR_OTHER, "another rank ended during MPI_Init");
}

void kn_step_tree_leave(void)
{
    parent = kn_discard_socket(parent);
    while (child_count)
        close(children[--child_count]);
    free(children);
    children = NULL;
}
