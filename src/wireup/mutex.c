#include "wireup/mutex.h"

#include <pthread.h>

#include "base/fork.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

bool kn_wireup_lock(void)
{
    return !kn_is_forked_child && pthread_mutex_lock(&mutex) == 0;
}

bool kn_wireup_try_lock(void)
{
    return !kn_is_forked_child && pthread_mutex_trylock(&mutex) == 0;
}

void kn_wireup_unlock(const bool *is_held)
{
    if (*is_held)
        pthread_mutex_unlock(&mutex);
}
