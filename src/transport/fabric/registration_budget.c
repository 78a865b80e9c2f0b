#include "transport/fabric/registration_budget.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/settings.h"
#include "transport/fabric/locked_memory.h"
#include "wireup/wireup.h"

/* Each entry takes a key of the NIC, and all the ranks of a node draw on those. */
enum { MOST_ENTRIES = 1024 };

static struct {
    pthread_mutex_t mutex;
    struct kn_list accounts;
    /* Of the accounts that have left. */
    uint64_t counts[KN_REGISTRATION_COUNTS];

    atomic_int members, entries;
    _Atomic size_t bytes, limit;
} budget = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static struct kn_registration_account *account_at(struct kn_link *link)
{
    return KN_CONTAINER(link, struct kn_registration_account, link);
}

static size_t lockable_bytes(void)
{
    struct rlimit limit;
    if (kn_may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
        return SIZE_MAX;
    return limit.rlim_cur;
}

/* Pages that the program has unmapped stay locked until the next trim, so at worst the cache adds
 * its size to the rank's memory. */
static size_t default_size(void)
{
    const double node = (double)sysconf(_SC_PHYS_PAGES) * getpagesize();
    const double allowed = kn_memory_limit();
    return (size_t)(KN_MIN(node, allowed) / KN_MAX(kn_job.local_size, 1) / 4);
}

bool kn_registration_budget_join(struct kn_registration_account *account,
                                 void (*request_trim)(void *owner), void *owner)
{
    const int64_t size = kn_setting_size(KOINE_REGISTRATION_CACHE);
    account->request_trim = request_trim;
    account->owner = owner;
    pthread_mutex_lock(&budget.mutex);
    if (!budget.accounts.first) {
        const size_t wanted = size == KN_SIZE_AUTOMATIC ? default_size() : (size_t)size;
        /* The other half is for the library's queues, for windows, and for what is not cached. */
        const size_t lockable = lockable_bytes() / 2;
        budget.limit = KN_MIN(wanted, lockable);
    }
    kn_list_append(&budget.accounts, &account->link);
    budget.members++;
    pthread_mutex_unlock(&budget.mutex);
    return size != 0;
}

void kn_registration_budget_leave(struct kn_registration_account *account)
{
    pthread_mutex_lock(&budget.mutex);
    kn_list_remove(&budget.accounts, &account->link);
    budget.members--;
    for (int i = 0; i < KN_REGISTRATION_COUNTS; i++)
        budget.counts[i] += account->counts[i];
    pthread_mutex_unlock(&budget.mutex);
}

size_t kn_registration_budget_limit(void)
{
    return budget.limit;
}

bool kn_registration_budget_take(struct kn_registration_account *account, size_t bytes)
{
    account->bytes += bytes;
    account->entries++;
    const size_t total = atomic_fetch_add(&budget.bytes, bytes) + bytes;
    if (++budget.entries <= MOST_ENTRIES && total <= budget.limit)
        return true;
    kn_registration_budget_give(account, bytes);
    return false;
}

void kn_registration_budget_give(struct kn_registration_account *account, size_t bytes)
{
    account->bytes -= bytes;
    account->entries--;
    budget.bytes -= bytes;
    budget.entries--;
}

bool kn_registration_budget_is_over_share(const struct kn_registration_account *account)
{
    const int members = budget.members;
    return account->bytes > budget.limit / (size_t)members ||
           account->entries > MOST_ENTRIES / members;
}

void kn_registration_budget_ask(const struct kn_registration_account *account,
                                enum kn_shortage shortage)
{
    pthread_mutex_lock(&budget.mutex);
    KN_LIST_FOR_EACH (link, &budget.accounts) {
        struct kn_registration_account *other = account_at(link);
        if (other != account && other->bytes && !atomic_fetch_or(&other->shortages, shortage) &&
            other->request_trim)
            other->request_trim(other->owner);
    }
    pthread_mutex_unlock(&budget.mutex);
}

uint64_t kn_registration_total(enum kn_registration_count which)
{
    pthread_mutex_lock(&budget.mutex);
    uint64_t total = budget.counts[which];
    KN_LIST_FOR_EACH (link, &budget.accounts)
        total += atomic_load_explicit(&account_at(link)->counts[which], memory_order_relaxed);
    pthread_mutex_unlock(&budget.mutex);
    return total;
}

size_t kn_registration_cached_bytes(void)
{
    return budget.bytes;
}
