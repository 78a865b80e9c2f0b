/* Starting and stopping the library. */
#pragma once

#include "base/compiler.h"

/* Fails, saying whether it is too early or too late, unless MPI may be used. */
int kn_check_running(void);

/* From now on any thread may call, whatever MPI_Init asks for. */
void kn_runtime_expect_threads(void);

/* A session begins, or ends. */
int kn_runtime_retain(void);
void kn_runtime_release(void);

/* Such as "MPI_THREAD_SINGLE"; NULL if it is no thread level. */
const char *kn_thread_level_name(int level);
