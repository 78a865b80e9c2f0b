"""A program that is built with a sanitizer, on a library that is not."""

import pytest

from abi.rivals import require_plain_build
from harness import assert_healthy
from memory_tools.faults import build, faults, names, over

pytestmark = pytest.mark.xdist_group("sanitizers")
BUFFERS, RACES = faults("buffers.c"), faults("races.c")
COMPILERS = pytest.mark.parametrize("compiler", ["gcc", "clang"])
TRANSPORTS = pytest.mark.parametrize("transport", ["shm", "tcp"])


@pytest.fixture(scope="module")
def run(koine, tmp_path_factory):
    require_plain_build(koine)
    built = {}

    def build_and_run(program, compiler, *cases, transport="shm"):
        folder = tmp_path_factory.mktemp(program)
        if (program, compiler) not in built:
            sanitizer = "thread" if program == "races" else "address"
            built[program, compiler] = build(koine, folder, program, f"-fsanitize={sanitizer}",
                                             compiler=compiler)
        return koine.mpiexec("-n", 2, built[program, compiler], *cases, cwd=folder,
                             env={**over(koine, transport), "TSAN_OPTIONS": "halt_on_error=1"})

    return build_and_run


@COMPILERS
@TRANSPORTS
@pytest.mark.parametrize("program", ["buffers", "races"])
def test_correct_program_draws_no_report_and_no_leak(run, program, compiler, transport):
    assert_healthy(run(program, compiler, transport=transport))


@pytest.mark.parametrize("compiler, case", [*(("gcc", case) for case in BUFFERS),
                                            ("clang", "short_receive"), ("clang", "freed_window")])
def test_bad_buffer_is_reported_with_the_call(run, compiler, case):
    result = run("buffers", compiler, case)
    kind = "heap-use-after-free" if case.startswith("freed") else "heap-buffer-overflow"
    access = result.stderr.partition(f"AddressSanitizer: {kind}")[2].partition("is located")[0]
    assert result.returncode and names(BUFFERS[case], access), result.stderr


@pytest.mark.parametrize("compiler, case", [*(("gcc", case) for case in RACES),
                                            ("clang", "store_to_pending_send")])
def test_race_is_reported(run, compiler, case):
    result = run("races", compiler, case)
    assert "ThreadSanitizer: data race" in result.stderr, result.stderr
    assert result.returncode and names(RACES[case], result.stderr), result.stderr


def test_abort_keeps_its_status(run):
    result = run("races", "gcc", "ending_within_a_call")
    assert result.returncode == 7 and "ThreadSanitizer" not in result.stderr, result.stderr
