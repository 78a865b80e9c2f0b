"""Threads that keep out of each other's way, and progress while a rank is outside MPI."""

import pytest

from harness import LOOPBACK, assert_healthy

TRANSPORTS = pytest.mark.parametrize("transport", ["shm", "tcp"])


@TRANSPORTS
@pytest.mark.parametrize("call", ["send", "reduce_local", "pack", "sendrecv"])
def test_a_stalled_thread_holds_up_no_other(koine, call, transport):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("p2p/stalled_thread"), call,
                                 env=koine.over(transport), timeout=30))


@TRANSPORTS
def test_waiting_threads_are_not_woken_by_others_messages(koine, transport):
    # So that a loaded machine does not put the main threads to sleep.
    result = koine.mpiexec("-n", 2, koine.program("p2p/bystanders"),
                           env=koine.over(transport) | {"KOINE_SPIN_TIME": "20ms"})
    assert_healthy(result)
    assert max(map(float, result.stdout.split())) < 0.5


@pytest.mark.parametrize("transport, settings", [
    ("shm", {}), ("shm", {"KOINE_SINGLE_COPY": "off"}), ("shm", {"KOINE_SPIN_TIME": "0"}),
    ("tcp", {}), ("tcp", {"KOINE_SPIN_TIME": "0"})])
def test_transfers_advance_outside_mpi(koine, tmp_path, transport, settings):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("p2p/absent_ranks"), cwd=tmp_path,
                                 env=koine.over(transport) | settings, timeout=100))


@pytest.mark.parametrize("calls", [["process_vm_readv"], ["membarrier"]])
def test_transfers_advance_where_calls_are_forbidden(koine, tmp_path, calls):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("hard/forbid"), *calls, "--",
                                 koine.program("p2p/absent_ranks"), cwd=tmp_path, timeout=100))


@TRANSPORTS
@pytest.mark.parametrize("case", ["polling_sender", "send_beside_sleeper", "wait_for_any",
                                  "users_operation", "buffer_for_one"])
def test_operations_advance_while_threads_do_other_things(koine, tmp_path, case, transport):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("p2p/busy_threads"), case, cwd=tmp_path,
                                 env=koine.over(transport), timeout=20))


@pytest.mark.parametrize("endpoints", ["1", "4"])
def test_first_sends_reach_ranks_with_nothing_pending(koine, tmp_path, endpoints):
    assert_healthy(koine.mpiexec("-n", 25, koine.program("p2p/first_sends"), cwd=tmp_path,
                                 env=koine.over("tcp") | {"KOINE_ENDPOINTS": endpoints},
                                 timeout=30))


@TRANSPORTS
@pytest.mark.parametrize("state", ["computing", "waiting"])
def test_an_idle_rank_is_seldom_woken(koine, state, transport):
    result = koine.mpiexec("-n", 2, koine.program("p2p/wakeups"), state, env=koine.over(transport))
    assert_healthy(result)
    assert float(result.stdout) < 10


@pytest.mark.parametrize("program", ["comm/test_constructors", "p2p/test_requests",
                                     "p2p/test_buffered", "p2p/test_endpoints"])
@pytest.mark.parametrize("endpoints", ["1", "3", "64"])
def test_any_number_of_endpoints(koine, program, endpoints):
    assert_healthy(koine.mpiexec("-launcher", "fork", "-hosts", "a:2,b:1", "-n", 3,
                                 koine.program(program),
                                 env=LOOPBACK | {"KOINE_ENDPOINTS": endpoints}))


@pytest.mark.parametrize("value", ["0", "65", "many"])
def test_a_wrong_number_of_endpoints_is_refused(koine, value):
    result = koine.mpiexec("-n", 1, koine.program("p2p/test_endpoints"),
                           env={"KOINE_ENDPOINTS": value})
    assert result.returncode != 0
    assert f'KOINE_ENDPOINTS is "{value}", but must be a number from 1 to 64' in result.stderr
