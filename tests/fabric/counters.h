/* Which transport carries this process's messages, from the performance variables. */
#pragma once

#include "check.h"

static const char *const transports[] = {"self", "shm", "ucx", "ofi", "tcp"};
enum { TRANSPORTS = sizeof transports / sizeof *transports };

struct counters {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handles[TRANSPORTS];
};

static inline struct counters start_counting(void)
{
    struct counters counters;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_T_pvar_session_create(&counters.session);
    for (int i = 0; i < TRANSPORTS; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s_messages_sent", transports[i]);
        int index, count;
        CHECK_EQUAL(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
        MPI_T_pvar_handle_alloc(counters.session, index, NULL, &counters.handles[i], &count);
        MPI_T_pvar_start(counters.session, counters.handles[i]);
    }
    return counters;
}

/* The first that has carried any since then. A message counts only once its pair has chosen. */
static inline const char *stop_counting(struct counters counters)
{
    const char *used = NULL;
    for (int i = 0; i < TRANSPORTS && !used; i++) {
        unsigned long long messages;
        MPI_T_pvar_read(counters.session, counters.handles[i], &messages);
        used = messages ? transports[i] : NULL;
    }
    MPI_T_pvar_session_free(&counters.session);
    MPI_T_finalize();
    return used ?: "none";
}
