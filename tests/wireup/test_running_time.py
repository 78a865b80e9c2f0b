"""The clock that leaves out the time for which a process was stopped."""

import subprocess

from harness import SOURCE, assert_healthy

# MPI_Abort reads the clock, and programs call it from signal handlers.
PROGRAM = """
#include <signal.h>
#include <sys/time.h>
#include "wireup/stream.c"
static volatile int calls;
static void on_alarm(int number) { calls += kn_running_time() > 0; }
int main(void) {
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    int64_t last = 0;
    for (int64_t now; calls < 500; last = now)
        if ((now = kn_running_time()) < last)
            return 1;
    signal(SIGALRM, SIG_IGN);
    sleep(2);
    int64_t gap = kn_running_time() - last;
    return gap < LONGEST_GAP || gap >= 2 * KN_SECOND;
}
"""


def test_signal_handler_may_read_it(koine, tmp_path):
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-I{SOURCE}/src", f"-I{koine.build}/include",
                    "-ffunction-sections", "-Wl,--gc-sections", "-o", tmp_path / "clock",
                    "-xc", "-"],
                   input=PROGRAM, text=True, check=True)
    assert_healthy(koine.run(tmp_path / "clock", timeout=20))
