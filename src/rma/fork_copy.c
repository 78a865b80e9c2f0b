#include "rma/fork_copy.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/list.h"
#include "base/log.h"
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

/* Memory is looked at again after each step, since the node's other ranks may be forking too. */
enum { STEP = 16 << 20 };

/* `allowance` is what may be copied before the next look. */
static bool may_copy(size_t bytes, size_t *allowance)
{
    if (bytes > *allowance) {
        if (kn_spare_memory() < (double)STEP * (kn_job.local_size + 1))
            return false;
        *allowance = STEP;
    }
    *allowance -= bytes;
    return true;
}

/* Reading a hole would fill it. */
static bool copy_used_pages(const struct kn_region *region, char *to, size_t *allowance)
{
    const off_t start = (off_t)region->name, end = start + (off_t)region->bytes;
    for (off_t at = start, hole = start; at < end;) {
        if (at == hole) {
            at = lseek(kn_job.shared_fd, at, SEEK_DATA);
            if (at < 0 || at >= end)
                break;
            hole = lseek(kn_job.shared_fd, at, SEEK_HOLE);
        }
        const size_t bytes = (size_t)KN_MIN(KN_MIN(hole, end) - at, STEP);
        if (!may_copy(bytes, allowance))
            return false;
        memcpy(to + (at - start), (char *)region->base + (at - start), bytes);
        at += (off_t)bytes;
    }
    return true;
}

static char *make_copy(const struct kn_region *region, size_t *allowance)
{
    char *pages = mmap(NULL, region->bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages != MAP_FAILED && copy_used_pages(region, pages, allowance))
        return pages;
    if (pages != MAP_FAILED)
        munmap(pages, region->bytes);
    static bool has_warned;
    if (!has_warned)
        kn_warn("there is no memory to copy what MPI has allocated for a forked child; the child "
                "will crash if it touches that");
    has_warned = true;
    return MAP_FAILED;
}

static void before_fork(void)
{
    const int error = errno;
    size_t allowance = STEP;
    pthread_mutex_lock(&mutex);
    KN_LIST_FOR_EACH (link, &copies) {
        struct kn_fork_copy *copy = (struct kn_fork_copy *)link;
        copy->pages = make_copy(&copy->region, &allowance);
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

/* Without a copy the child must not touch the memory, but it can still run another program. UCX
 * 1.13's hook on mremap() would drop the new address. */
static void in_child(void)
{
    KN_LIST_FOR_EACH (link, &copies) {
        struct kn_fork_copy *copy = (struct kn_fork_copy *)link;
        const struct kn_region *region = &copy->region;
        if (copy->pages == MAP_FAILED ||
            syscall(SYS_mremap, copy->pages, region->bytes, region->bytes,
                    MREMAP_MAYMOVE | MREMAP_FIXED, region->base) == -1)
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
