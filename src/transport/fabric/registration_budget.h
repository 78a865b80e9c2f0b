/* What the registration caches of a process share: a limit on what they keep, and their counts.
 * Each cache has an account, on which calls must not overlap. */
#pragma once

#include <stdatomic.h>

#include "base/list.h"

enum kn_registration_count {
    KN_REGISTRATION_HITS,
    KN_REGISTRATION_MISSES,
    KN_REGISTRATION_INVALIDATIONS,
    KN_REGISTRATION_COUNTS,
};

/* Bits. */
enum kn_shortage { KN_SHORT_OF_BUDGET = 1, KN_SHORT_OF_LOCKED_MEMORY = 2 };

struct kn_registration_account {
    struct kn_link link;
    void (*request_trim)(void *owner);
    void *owner;
    _Atomic size_t bytes;
    int entries;
    /* What other caches lack. */
    atomic_uint shortages;
    _Atomic uint64_t counts[KN_REGISTRATION_COUNTS];
};

/* False if the setting turns caching off. Leaving follows in either case. */
bool kn_registration_budget_join(struct kn_registration_account *account,
                                 void (*request_trim)(void *owner), void *owner);
void kn_registration_budget_leave(struct kn_registration_account *account);

/* In bytes, for the process. */
size_t kn_registration_budget_limit(void);
/* For one entry. */
bool kn_registration_budget_take(struct kn_registration_account *account, size_t bytes);
void kn_registration_budget_give(struct kn_registration_account *account, size_t bytes);
bool kn_registration_budget_is_over_share(const struct kn_registration_account *account);

/* Asks the other caches to give way, which they do at their next trim. */
void kn_registration_budget_ask(const struct kn_registration_account *account,
                                enum kn_shortage shortage);

/* What this one has been asked since the last call. */
KN_INLINE unsigned kn_registration_budget_shortages(struct kn_registration_account *account)
{
    return atomic_load_explicit(&account->shortages, memory_order_relaxed)
               ? atomic_exchange_explicit(&account->shortages, 0, memory_order_relaxed)
               : 0;
}

KN_INLINE void kn_registration_count(struct kn_registration_account *account,
                                     enum kn_registration_count which)
{
    const uint64_t count = atomic_load_explicit(&account->counts[which], memory_order_relaxed);
    atomic_store_explicit(&account->counts[which], count + 1, memory_order_relaxed);
}

/* Of the whole process. Any thread may call these. */
uint64_t kn_registration_total(enum kn_registration_count which);
size_t kn_registration_cached_bytes(void);
