"""A late opening: UCX loads and sets its signal handlers, while another thread holds on to the
environment and sets a handler of its own."""

import subprocess

from harness import SOURCE, assert_healthy

PROGRAM = r"""
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "transport/fabric/process_state.h"

void *kn_allocate(size_t count, size_t size)
{
    return calloc(count, size);
}

void *kn_reallocate(void *memory, size_t count, size_t size)
{
    return reallocarray(memory, count, size);
}

static void handle(int number)
{
}

static void *act_as_program(void *nothing)
{
    signal(SIGUSR1, handle);
    signal(SIGPIPE, SIG_IGN);
    setenv("SET_MEANWHILE", "1", true);
    return NULL;
}

int main(void)
{
    struct kn_process_state *process = kn_process_state_save();
    kn_set_defaults(process, "FIRST=1 SECOND=2");
    char **held = environ, *first = held[0];
    kn_override_variable(process, "PATH=nowhere");
    assert(strcmp(getenv("SECOND"), "2") == 0 && strcmp(getenv("PATH"), "nowhere") == 0);

    void *library = dlopen("libucp.so.0", RTLD_LAZY);
    struct sigaction action;
    assert(library && sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_handler != SIG_DFL);
    pthread_t thread;
    pthread_create(&thread, NULL, act_as_program, NULL);
    pthread_join(thread, NULL);
    kn_process_state_restore(process, true, library);

    assert(held[0] == first && strcmp(first, "FIRST=1") == 0);
    assert(!getenv("FIRST") && strcmp(getenv("PATH"), "nowhere") != 0 && getenv("SET_MEANWHILE"));
    assert(signal(SIGSEGV, SIG_DFL) == SIG_DFL);
    assert(signal(SIGUSR1, SIG_DFL) == handle && signal(SIGPIPE, SIG_DFL) == SIG_IGN);
    return 0;
}
"""


def test_a_library_loads_beside_the_program_s_threads(koine, tmp_path):
    program = tmp_path / "beside_threads"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-pthread", f"-I{SOURCE}/src", "-o", program,
                    SOURCE / "src/base/loaded_objects.c",
                    SOURCE / "src/transport/fabric/process_state.c", "-xc", "-", "-ldl"],
                   input=PROGRAM, text=True, check=True)
    assert_healthy(koine.run(program))
