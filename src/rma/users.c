#include "rma/users.h"

#include "rma/fabric/fabric.h"
#include "wireup/failed.h"
#include "wireup/wireup.h"

static int words_of_users(const struct kn_win *win)
{
    return win->may_fail ? (kn_job.local_size + 63) / 64 : 0;
}

size_t kn_win_locks_bytes(const struct kn_win *win)
{
    return sizeof(struct kn_win_locks) + (size_t)words_of_users(win) * sizeof(uint64_t);
}

static uint64_t own_bit(void)
{
    return UINT64_C(1) << kn_job.local_rank % 64;
}

static void remove_user(struct kn_win_locks *locks, int owner)
{
    locks->users[kn_job.local_rank / 64] &= ~own_bit();
    if (locks->refuses_users)
        kn_shm_wake(kn_job_local_rank_of(owner));
}

/* All is sequentially consistent: either the user sees the refusal, or the owner sees the user. */
bool kn_win_locks_add_user(struct kn_win_locks *locks)
{
    locks->users[kn_job.local_rank / 64] |= own_bit();
    return !locks->refuses_users;
}

void kn_win_release_targets(struct kn_win *win)
{
    if (!win->may_fail || win->has_released_targets)
        return;
    win->has_released_targets = true;
    KN_LIST_FOR_EACH (link, &win->known) {
        struct kn_target *target = KN_CONTAINER(link, struct kn_target, known);
        if (target->locks)
            remove_user(target->locks, kn_win_proc(win, target->rank));
        if (target->fabric)
            kn_keys_return(target->fabric);
    }
}

void kn_win_refuse_users(struct kn_win *win)
{
    if (win->locks)
        win->locks->refuses_users = true;
}

bool kn_win_has_users(const struct kn_win *win)
{
    for (int word = 0; win->locks && word < words_of_users(win); word++)
        for (uint64_t bits = win->locks->users[word]; bits; bits &= bits - 1)
            if (!kn_proc_has_failed(kn_job_local_peer(word * 64 + __builtin_ctzll(bits))))
                return true;
    return kn_keys_are_held(win);
}
