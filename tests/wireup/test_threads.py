"""Threads use the wire-up at the same time, with no lock of the library around it."""

import subprocess

import pytest

from harness import SOURCE, assert_healthy

BASE = ("descriptors error escape fork local_socket log map memory prefix settings settings_file "
        "suggest text memory_tools thread_sanitizer")
PROGRAM = r"""
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include "base/fork.h"
#include "wireup/mutex.h"
#include "wireup/pmi/supervisor.h"
#include "wireup/wireup.h"

enum { THREADS = 4, ROUNDS = 300 };
static atomic_int working = THREADS;

static int fetch(int owner) {
    int value[KN_KVS_VALUE_BYTES];
    size_t bytes;
    return kn_wireup_fetch(KN_SCOPE_RANK, owner, "rank", value, &bytes) ? -1 : *value;
}
static void *work(void *first) {
    for (int i = (int)(long)first; i < ROUNDS; i++) {
        assert(fetch(i % kn_job.size) == i % kn_job.size);
        assert(kn_supervisor_knows_rank_is_inactive(kn_job.rank));
        assert(!kn_supervisor_knows_any_has_left());
        kn_supervisor_note_blocked(i % 2);
        kn_wireup_check();
    }
    working--;
    return NULL;
}
static void fork_and_ask(void) {
    pid_t child = fork();
    if (child == 0) {
        kn_wireup_check();
        _exit(fetch(0) != -1 || kn_supervisor_knows_rank_is_inactive(kn_job.rank));
    }
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}
static void on_signal(int number) { kn_wireup_abort(7, "from a handler"); }

int main(int argc, char **argv) {
    kn_detect_forks();
    assert(!kn_wireup_start());
    assert(!kn_wireup_publish(KN_SCOPE_RANK, "rank", &kn_job.rank, sizeof kn_job.rank));
    assert(!kn_wireup_exchange());
    if (strcmp(argv[1], "abort") == 0) {
        /* The abort follows a request that mpiexec has not answered yet. */
        static const char request[] = "cmd=barrier_in\n";
        KN_HOLD_WIREUP();
        signal(SIGUSR1, on_signal);
        if (kn_job.rank == 0 && write(kn_job.mpiexec_fd, request, strlen(request)) > 0)
            raise(SIGUSR1);
        pause();
    }
    kn_supervisor_expect_inactive_ranks();
    kn_supervisor_note_inactive(false);
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++)
        assert(!pthread_create(&threads[i], NULL, work, (void *)i));
    do
        fork_and_ask();
    while (working);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return kn_wireup_finish();
}
"""


@pytest.fixture(scope="module")
def program(koine, tmp_path_factory):
    path = tmp_path_factory.mktemp("wireup") / "threads"
    sources = [*SOURCE.glob("src/wireup/**/*.c"),
               *(SOURCE / f"src/base/{name}.c" for name in BASE.split())]
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-I{SOURCE}/src", f"-I{koine.build}/include",
                    "-pthread", "-ffunction-sections", "-Wl,--gc-sections", "-o", path, *sources,
                    "-ldl", "-xc", "-"], input=PROGRAM, text=True, check=True)
    return path


def test_each_thread_gets_its_own_replies_and_a_forked_child_none(koine, program):
    assert_healthy(koine.mpiexec("-n", 3, program, "ask"))


def test_abort_waits_neither_for_the_mutex_nor_for_a_reply(koine, program):
    result = koine.mpiexec("-n", 2, program, "abort")
    assert result.returncode == 7 and "aborted the job: from a handler" in result.stderr, result
