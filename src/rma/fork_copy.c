#include "rma/fork_copy.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/list.h"
#include "base/memory.h"
#include "wireup/wireup.h"

struct kn_fork_copy {
    struct kn_link link;
    struct kn_region region;
    /* Only during a fork. */
    char *pages;
};

/* Any thread may fork, also while another is inside the library, so this has a lock of its own. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_list copies;

/* Reading a hole would fill it. */
static void copy_used_pages(const struct kn_region *region, char *to)
{
    const off_t start = (off_t)region->name, end = start + (off_t)region->bytes;
    for (off_t data, hole = start; hole < end;) {
        data = lseek(kn_job.shared_fd, hole, SEEK_DATA);
        if (data < 0 || data >= end)
            return;
        hole = lseek(kn_job.shared_fd, data, SEEK_HOLE);
        memcpy(to + (data - start), (char *)region->base + (data - start),
               (size_t)(KN_MIN(hole, end) - data));
    }
}

static void before_fork(void)
{
    const int error = errno;
    pthread_mutex_lock(&mutex);
    KN_LIST_FOR_EACH (link, &copies) {
        struct kn_fork_copy *copy = (struct kn_fork_copy *)link;
        copy->pages = mmap(NULL, copy->region.bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (copy->pages != MAP_FAILED)
            copy_used_pages(&copy->region, copy->pages);
    }
    errno = error;
}

static void in_parent(void)
{
    KN_LIST_FOR_EACH (link, &copies) {
        const struct kn_fork_copy *copy = (struct kn_fork_copy *)link;
        if (copy->pages != MAP_FAILED)
            munmap(copy->pages, copy->region.bytes);
    }
    pthread_mutex_unlock(&mutex);
}

/* Without a copy the child must not touch the memory, but it can still run another program. */
static void in_child(void)
{
    KN_LIST_FOR_EACH (link, &copies) {
        struct kn_fork_copy *copy = (struct kn_fork_copy *)link;
        const struct kn_region *region = &copy->region;
        if (copy->pages == MAP_FAILED ||
            mremap(copy->pages, region->bytes, region->bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                   region->base) == MAP_FAILED)
            mprotect(region->base, region->bytes, PROT_NONE);
        copy->region.base = NULL;
    }
    copies = (struct kn_list){0};
    pthread_mutex_unlock(&mutex);
}

struct kn_fork_copy *kn_fork_copy_begin(const struct kn_region *region)
{
    static bool is_registered;
    if (!is_registered)
        is_registered = pthread_atfork(before_fork, in_parent, in_child) == 0;
    struct kn_fork_copy *copy = KN_NEW(struct kn_fork_copy);
    copy->region = *region;
    pthread_mutex_lock(&mutex);
    kn_list_append(&copies, &copy->link);
    pthread_mutex_unlock(&mutex);
    return copy;
}

void kn_fork_copy_end(struct kn_fork_copy *copy)
{
    if (copy && copy->region.base) {
        pthread_mutex_lock(&mutex);
        kn_list_remove(&copies, &copy->link);
        pthread_mutex_unlock(&mutex);
    }
    free(copy);
}
