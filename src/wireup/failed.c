#include "wireup/failed.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct kn_map by_proc, by_place;
static atomic_int count;

static const struct kn_failed_proc *look_up(const struct kn_map *map, int key)
{
    pthread_mutex_lock(&mutex);
    const struct kn_failed_proc *entry = kn_map_get(map, (uint64_t)key);
    pthread_mutex_unlock(&mutex);
    return entry;
}

bool kn_proc_has_failed(int proc)
{
    return count && look_up(&by_proc, proc);
}

int kn_failed_count(void)
{
    return count;
}

const struct kn_failed_proc *kn_failed_at(int place)
{
    return look_up(&by_place, place);
}

int kn_first_survivor(void)
{
    int rank = 0;
    while (kn_proc_has_failed(rank))
        rank++;
    return rank;
}

bool kn_failed_add(int proc, const char *text)
{
    pthread_mutex_lock(&mutex);
    const bool is_news = !kn_map_get(&by_proc, (uint64_t)proc);
    if (is_news) {
        struct kn_failed_proc *entry = KN_NEW(struct kn_failed_proc);
        *entry = (struct kn_failed_proc){proc, kn_now(), kn_copy_string(text)};
        kn_map_put(&by_proc, (uint64_t)proc, entry);
        kn_map_put(&by_place, (uint64_t)count, entry);
        count++;
    }
    pthread_mutex_unlock(&mutex);
    return is_news;
}
