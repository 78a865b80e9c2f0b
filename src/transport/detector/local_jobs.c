#include "transport/detector/local_jobs.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/local_socket.h"
#include "base/memory.h"
#include "base/thread.h"
#include "node/node.h"
#include "transport/detector/detector.h"
#include "transport/detector/directory.h"
#include "transport/detector/notices.h"

struct watched {
    struct kn_identity identity;
    struct watched *next;
};

static _Atomic(struct watched *) dead;
static atomic_bool stops;

int kn_local_jobs_listen(void)
{
    const int fd = kn_local_listen(kn_identity_hash(kn_identity_of(kn_job.rank)));
    return fd >= 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? fd : kn_discard_socket(fd);
}

void kn_local_jobs_serve(int listener)
{
    const int fd = kn_local_accept(listener);
    const int offset = (int)((char *)&kn_own_process_block->life - (char *)kn_node);
    if (fd >= 0)
        kn_local_send_fds(fd, offset, &kn_job.shared_fd, 1);
    kn_discard_socket(fd);
}

static bool await_death(struct kn_identity identity)
{
    int file, offset;
    const int socket = kn_local_connect(kn_identity_hash(identity));
    const bool has_file = socket >= 0 && kn_local_receive_fds(socket, &offset, &file, 1);
    kn_discard_socket(socket);
    if (!has_file)
        return false;
    const size_t bytes = offset + sizeof(struct kn_life);
    char *node = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (node == MAP_FAILED)
        return false;
    const bool has_died = kn_life_await_end((struct kn_life *)(node + offset), &stops);
    munmap(node, bytes);
    return has_died;
}

static void *run(void *argument)
{
    struct watched *watched = argument;
    if (!await_death(watched->identity)) {
        free(watched);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&dead, &watched->next, watched))
        continue;
    kn_detector_wake();
    return NULL;
}

void kn_local_jobs_watch(struct kn_identity identity)
{
    struct watched *watched = KN_NEW(struct watched);
    watched->identity = identity;
    pthread_t thread;
    if (kn_thread_start_with(&thread, run, watched))
        pthread_detach(thread);
    else
        free(watched);
}

void kn_local_jobs_stop(void)
{
    stops = true;
}

void kn_local_jobs_collect(void)
{
    for (struct watched *next, *watched = atomic_exchange(&dead, NULL); watched; watched = next) {
        next = watched->next;
        kn_notice_add(watched->identity, KN_CAUSE_DIED);
        free(watched);
    }
}
