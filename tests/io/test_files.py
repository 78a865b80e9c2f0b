"""File behaviour that needs one run only, a special file system, or a look from outside."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import assert_healthy

BAD_FILE, NO_SPACE, NO_SUCH_FILE, READ_ONLY, UNSUPPORTED = 23, 41, 42, 45, 55
LOOPBACK = {"KOINE_TCP_INTERFACES": "lo"}
TWO_NODES = ("-launcher", "fork", "-hosts", "a:2,b:2")
WAYS = ["independent", "nonblocking", "collective"]


@pytest.fixture(name="interleave")
def interleave_program(koine):
    return koine.program("io/interleave")


def lines_of(result):
    assert_healthy(result)
    return result.stdout.splitlines()


def assert_all_fail(result, ranks, error_class, words):
    lines = lines_of(result)
    assert len(lines) == ranks
    assert all(line.startswith(f"class {error_class}:") and words in line for line in lines), lines


def after_mounting(koine, mounts, *argv, cwd):
    """Runs mpiexec with mounts that end with it, as do the processes that serve them."""
    private = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*private, "sh", "-ec", mounts], cwd=cwd, capture_output=True).returncode:
        pytest.skip(f"NOT TESTED: this machine does not allow `{mounts}` in a namespace")
    return koine.run(*private, "sh", "-ec", f'{mounts}; "$@"', "sh", koine.command("mpiexec"),
                     *argv, cwd=cwd, env=LOOPBACK)


def in_two_directories(interleave, way):
    return [*TWO_NODES, "-n", 2, "-wdir", "a", interleave, "file", way,
            ":", "-n", 2, "-wdir", "b", interleave, "file", way]


@pytest.fixture(name="directories")
def make_directories(tmp_path):
    for name in ("a", "b", "server"):
        (tmp_path / name).mkdir()
    return tmp_path


@pytest.mark.parametrize("program", ["alone", "representations"])
def test_one_process(koine, tmp_path, program):
    assert_healthy(koine.run(koine.program(f"io/{program}"), cwd=tmp_path))


def test_a_read_past_four_gibibytes(koine):
    # Reading a hole in tmpfs takes no memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        assert_healthy(koine.run(koine.program("io/huge"), cwd=Path(directory)))


@pytest.mark.parametrize("layout", [("-n", 2), (*TWO_NODES, "-n", 4)], ids=["one", "two"])
def test_threads(koine, tmp_path, layout):
    assert_healthy(koine.mpiexec(*layout, koine.program("io/threads"), cwd=tmp_path, env=LOOPBACK))


@pytest.mark.parametrize("layout", [("-n", 3), (*TWO_NODES, "-n", 3)], ids=["one", "two"])
def test_accesses_advance_outside_mpi(koine, tmp_path, layout):
    assert_healthy(koine.mpiexec(*layout, koine.program("io/overlap"), cwd=tmp_path, env=LOOPBACK))


def test_the_io_thread_converts_long_nonblocking_reads(koine, tmp_path):
    assert_healthy(koine.mpiexec("-n", 1, koine.program("io/conversion_thread"), cwd=tmp_path))


@pytest.mark.parametrize("way", WAYS)
def test_small_pieces_become_large_calls(koine, interleave, tmp_path, way):
    result = koine.mpiexec("-n", 4, interleave, "file", way, cwd=tmp_path, env=koine.over("shm"))
    writes, reads = zip(*(map(int, line.split()) for line in lines_of(result)))
    assert 0 < sum(writes) <= (16 if way == "collective" else 64) and sum(reads) <= 128


def test_hints_can_turn_that_off(koine, interleave, tmp_path):
    result = koine.mpiexec("-n", 2, interleave, "file", "collective", "romio_cb_write", "disable",
                           "romio_ds_write", "disable", cwd=tmp_path)
    assert all(int(line.split()[0]) >= (1 << 20) // 64 for line in lines_of(result))


def test_a_senseless_hint_draws_one_warning(koine, interleave, tmp_path):
    result = koine.mpiexec("-n", 3, interleave, "file", "collective", "cb_nodes", "x", cwd=tmp_path)
    assert result.returncode == 0 and result.stderr.count('cb_nodes is "x"') == 1


@pytest.mark.parametrize("way", WAYS)
def test_a_disk_that_fills_up(koine, interleave, directories, way):
    result = after_mounting(koine, "mount -t tmpfs -o size=1500k none a",
                            "-n", 3, interleave, "a/file", way, cwd=directories)
    assert_all_fail(result, 3, NO_SPACE, 'cannot write "a/file": No space left')


def test_a_read_only_disk(koine, interleave, directories):
    result = after_mounting(koine, "mount -t tmpfs -o ro none a",
                            "-n", 2, interleave, "a/file", "collective", cwd=directories)
    assert_all_fail(result, 2, READ_ONLY, "a/file")


def test_nodes_that_do_not_share_the_directory(koine, interleave, directories):
    argv = in_two_directories(interleave, "collective")
    assert_all_fail(koine.mpiexec(*argv, cwd=directories, env=LOOPBACK), 4, NO_SUCH_FILE,
                    "is missing, though rank 0")
    (directories / "b/file").touch()
    assert_all_fail(koine.mpiexec(*argv[len(TWO_NODES):], cwd=directories), 4, BAD_FILE,
                    "not the same file")
    assert_all_fail(koine.mpiexec(*argv, cwd=directories, env=LOOPBACK), 4, BAD_FILE,
                    "not the same file")


@pytest.mark.parametrize("way", ["collective", "atomic"])
def test_nodes_that_do_not_share_locks(koine, interleave, directories, way):
    """Two FUSE mounts of one directory are a coherent file system whose locks are each node's."""
    if not shutil.which("bindfs"):
        pytest.skip("NOT TESTED: a file system with local locks needs bindfs")
    mounts = "for node in a b; do bindfs -o direct_io,attr_timeout=0 server $node; done"
    result = after_mounting(koine, mounts, *in_two_directories(interleave, way), cwd=directories)
    if way == "atomic":
        assert_all_fail(result, 4, UNSUPPORTED, "locks")
    else:
        writes = sum(int(line.split()[0]) for line in lines_of(result))
        # libfabric's writes to its own descriptors count too.
        assert writes <= 16 or "ofi" in koine.over("")["KOINE_TRANSPORTS"]


def write_around_gaps(koine, directories, locks, nodes, *arguments):
    """Runs io/gaps with a caching client on each node. Returns the number of writes."""
    file = directories / "server/file"
    file.write_bytes(b"." * 300 * 5 * 24)
    server = Path(__file__).with_name("cached_mount.py")
    mounts = f"for node in a b; do '{sys.executable}' '{server}' server/file $node {locks}; done"
    argv = ["env", *["POSE_AS_NFS=1"] * (arguments[0] == "nfs"), koine.program("io/gaps"), "file",
            *arguments[1:]]
    job = ["-n", 4, "-wdir", "a", *argv] if nodes == 1 else [
        *TWO_NODES, "-n", 2, "-wdir", "a", *argv, ":", "-n", 2, "-wdir", "b", *argv]
    lines = lines_of(after_mounting(koine, mounts, *job, cwd=directories))
    periods = b"".join(bytes([byte]) * 24 for byte in b"\1\2\3\4.") * 300
    assert file.read_bytes() == periods + bytes(5000 * ("pieces-then-reserve" in arguments))
    return sum(map(int, lines))


@pytest.mark.parametrize("case", [
    "local nfs self strided",
    "local nfs self strided romio_ds_write enable",
    "local nfs pairs collective",
    "local nfs world collective",
    "local nfs world strided koine_unique_open true",
    "failing nfs self pieces",
    "failing nfs world collective koine_unique_open true",
    "local fuse self pieces",
    "local fuse world strided",
    "local fuse world pieces-then-reserve",
])
def test_caching_clients_lose_no_byte(koine, directories, case):
    locks, *arguments = case.split()
    write_around_gaps(koine, directories, locks, 2, *arguments)


@pytest.mark.parametrize("way", ["strided", "collective"])
def test_a_unique_open_sieves_its_writes(koine, directories, way):
    if koine.over("")["KOINE_TRANSPORTS"]:
        pytest.skip("without locks on the file, sieving needs shared memory")
    assert write_around_gaps(koine, directories, "failing", 1, "nfs", "world", way,
                             "koine_unique_open", "true") <= 8


@pytest.mark.parametrize("layout", [("-n", 1), ("-n", 3), (*TWO_NODES, "-n", 4)],
                         ids=["alone", "one", "two"])
def test_the_programs_own_locks(koine, tmp_path, layout):
    assert_healthy(koine.mpiexec(*layout, koine.program("io/own_locks"), cwd=tmp_path,
                                 env={**LOOPBACK, "KOINE_TRANSPORTS": "shm,tcp"}, timeout=60))


def test_atomic_mode_across_nodes_names_a_lock_in_its_way(koine, tmp_path):
    assert_healthy(koine.mpiexec(*TWO_NODES, "-n", 3, koine.program("io/own_locks"), "atomic",
                                 cwd=tmp_path, env=LOOPBACK, timeout=60))


@pytest.mark.parametrize("names", ["prefixes", "representations", "hints"])
def test_any_letter_case(koine, tmp_path, names):
    assert_healthy(koine.mpiexec("-n", 2, koine.program("io/spelling"), names, cwd=tmp_path))


def test_a_failed_view_stops_accesses_and_says_so_once(koine, tmp_path):
    result = koine.mpiexec("-n", 2, koine.program("io/spelling"), "views", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("until MPI_File_set_view succeeds") == 2 * 3
