/* The checker's state that belongs to no endpoint has plain mutexes. No endpoint's lock is taken
 * under one, so no object is released there either. */
#pragma once

#include <pthread.h>

#include "base/compiler.h"

KN_INLINE void kn_unlock_mutex(pthread_mutex_t *const *mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Until the end of the scope. */
#define KN_HOLD_MUTEX(mutex)                                                                       \
    __attribute__((cleanup(kn_unlock_mutex), unused)) pthread_mutex_t *const kn_held_mutex =       \
        (pthread_mutex_lock(mutex), (mutex))
