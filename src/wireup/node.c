/* Whichever rank comes first creates the node's files, and hands them to the others. */
#include "wireup/node.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/local_socket.h"
#include "wireup/launch_protocol.h"
#include "wireup/proof.h"
#include "wireup/stream.h"

/* The liveness file has a byte for each local rank, which the rank keeps locked and sets when it
 * leaves. The kernel drops a lock however its holder ends, and no child inherits it. */
static struct files {
    int shared, liveness, event;
} files = {-1, -1, -1};

static int receive_files(int fd)
{
    int fds[3];
    bool has_come = kn_local_receive_fds(fd, &(int){0}, fds, KN_LENGTH(fds));
    kn_discard_socket(fd);
    if (!has_come && errno == EMFILE)
        return kn_fail(MPI_ERR_OTHER, "shared memory cannot be taken over: %s",
                       kn_error_text(EMFILE));
    if (!has_come)
        return kn_fail(MPI_ERR_OTHER, "the node's first rank did not hand over its shared memory");
    files = (struct files){fds[0], fds[1], fds[2]};
    return MPI_SUCCESS;
}

static int create_files(void)
{
    files.shared = memfd_create("koine", MFD_CLOEXEC);
    files.liveness = memfd_create("koine-liveness", MFD_CLOEXEC);
    if (files.shared < 0 || files.liveness < 0)
        return kn_fail(MPI_ERR_OTHER, "memfd_create cannot make shared memory: %s",
                       kn_error_text(errno));
    files.event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (files.event < 0)
        return kn_fail(MPI_ERR_OTHER, "there is no eventfd: %s", kn_error_text(errno));
    return MPI_SUCCESS;
}

static int await_rank(int listener, int missing, int64_t deadline)
{
    while (!kn_stream_wait(listener, POLLIN, KN_MIN(kn_running_time() + KN_SECOND, deadline))) {
        kn_wireup_check_locked();
        if (kn_running_time() >= deadline)
            return kn_fail(
                MPI_ERR_OTHER,
                "%d of this node's %d ranks did not call MPI_Init within "
                "KOINE_START_TIME. They may have died, or be in another network namespace",
                missing, kn_job.local_size);
    }
    return MPI_SUCCESS;
}

static int serve(int listener)
{
    KN_TRY(create_files());
    int64_t deadline = kn_start_deadline();
    for (int missing = kn_job.local_size - 1; missing;) {
        KN_TRY(await_rank(listener, missing, deadline));
        int fd = kn_local_accept(listener);
        if (fd >= 0) {
            missing -=
                kn_local_send_fds(fd, 0, (int[]){files.shared, files.liveness, files.event}, 3);
            close(fd);
        } else if (errno != EACCES) {
            return kn_fail(MPI_ERR_OTHER, "this node's ranks cannot meet: %s",
                           kn_error_text(errno));
        }
    }
    close(listener);
    return MPI_SUCCESS;
}

static int share_files(uint64_t name)
{
    int64_t deadline = kn_start_deadline();
    do {
        int fd = kn_local_connect(name);
        if (fd >= 0)
            return receive_files(fd);
        if (errno == ECONNREFUSED && (fd = kn_local_listen(name)) >= 0)
            return serve(fd);
        /* Another rank has bound the name, and is about to listen. */
    } while (errno == EADDRINUSE && kn_running_time() < deadline && (usleep(20), true));
    return kn_fail(MPI_ERR_OTHER, "this node's ranks cannot meet on a Unix socket: %s",
                   kn_error_text(errno));
}

static struct flock lock_of(int local_rank)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = local_rank, .l_len = 1};
}

static bool keeps_lock(void)
{
    return !kn_job.is_supervised || kn_job.tolerates_failures;
}

int kn_node_join(const char *job_name)
{
    KN_TRY(kn_job.local_size == 1 ? create_files()
                                  : share_files(kn_hash_text(kn_job.node, job_name)));
    kn_job.shared_fd = files.shared;
    if (!kn_job.tolerates_failures)
        files.event = kn_discard_socket(files.event);
    struct flock lock = lock_of(kn_job.local_rank);
    if (keeps_lock() && fcntl(files.liveness, F_SETLK, &lock) != 0)
        return kn_fail(MPI_ERR_OTHER, "another process is rank %d of this job too", kn_job.rank);
    return MPI_SUCCESS;
}

int kn_node_event(void)
{
    return files.event;
}

bool kn_node_rank_is_gone(int local_rank)
{
    struct flock lock = lock_of(local_rank);
    return local_rank != kn_job.local_rank && fcntl(files.liveness, F_GETLK, &lock) == 0 &&
           lock.l_type == F_UNLCK;
}

int kn_node_find_dead_rank(void)
{
    for (int i = 0; i < kn_job.local_size; i++) {
        char has_left = false;
        if (kn_node_rank_is_gone(i) && pread(files.liveness, &has_left, 1, i) >= 0 && !has_left)
            return kn_job_local_peer(i);
    }
    return -1;
}

void kn_node_leave(void)
{
    if (!keeps_lock() || pwrite(files.liveness, &(char){true}, 1, kn_job.local_rank) == 1)
        files.liveness = kn_discard_socket(files.liveness);
    files.event = kn_discard_socket(files.event);
}
