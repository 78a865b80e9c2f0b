"""Messages after a death."""

import pytest


@pytest.mark.parametrize("case", ["named_peer", "any_source", "waitall_returns"])
@pytest.mark.parametrize("layout", ["shm", "shm,tcp"])
def test_calls_give_the_errors_of_ulfm(survive, case, layout):
    assert survive("p2p", case, layout=layout).survivors == {0, 1, 2}


def test_a_partitioned_send_ends_without_its_partitions(survive):
    assert survive("p2p", "unready_partitions").survivors == {0, 1, 2}


@pytest.mark.parametrize("single_copy", ["on", "off"])
def test_a_message_is_whole_or_fails(survive, single_copy):
    assert survive("p2p", "cut_short", env={"KOINE_SINGLE_COPY": single_copy}).victims == {3}


def test_the_default_handler_ends_the_job(tolerant):
    result = tolerant("p2p", "default_handler")
    assert result.returncode and "survivor" not in result.stdout
    assert "MPI_Recv: rank 3" in result.stderr and "MPIX_ERR_PROC_FAILED" in result.stderr
