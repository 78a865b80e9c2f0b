#include "base/fork.h"

#include <pthread.h>

bool kn_is_forked_child;

static void note_child(void)
{
    kn_is_forked_child = true;
}

void kn_detect_forks(void)
{
    pthread_atfork(NULL, NULL, note_child);
}
