"""MPI-IO on Linux's NFS, with the server's locks and without."""

import pytest

from verbs.guests import NODES
from verbs.jobs import quick

FOUR_RANKS = {"hosts": "v1:2,v2:2", "ranks": 4}
UNSUPPORTED = 55


@pytest.fixture
def job(jobs, koine):
    def run(folder, program, *arguments, **options):
        outcome = jobs.run(koine.program(f"io/{program}"), *arguments, env={}, cwd=folder,
                           **options)
        assert not outcome.warnings
        return outcome.output.splitlines()
    return run


def on_the_server(path):
    return path.as_posix().replace("/run/nfs/", "/run/export/")


def assert_server_has(guests, path, content, tmp_path):
    (tmp_path / "expected").write_bytes(content)
    guests.check("cmp", on_the_server(path), tmp_path / "expected")


@pytest.mark.parametrize("mount, status", [("locks", 1), ("nolock", 0)])
def test_only_the_servers_locks_hold_between_the_guests(guests, nfs, mount, status):
    path = nfs(mount) / "file"
    assert guests.run("flock", path, "ssh", NODES[1], "flock", "-n", path,
                      "true").returncode == status


# Each piece that is written alone waits for the server, so gaps.c, which has few, tries that.
@pytest.mark.parametrize("mount, way", [
    quick("locks", "collective"), quick("nolock", "collective"),
    ("locks", "independent koine_unique_open true"),
    ("locks", "nonblocking koine_unique_open true"), ("locks", "atomic koine_unique_open true")])
def test_interleaved_writes(job, guests, nfs, tmp_path, mount, way):
    folder = nfs(mount)
    lines = job(folder, "interleave", "file", *way.split())
    assert len(lines) == 2 and not any("class" in line for line in lines), lines
    data = [bytes((i % 251 + rank) % 256 for i in range(1 << 20)) for rank in range(2)]
    assert_server_has(guests, folder / "file", b"".join(
        part[i:i + 64] for i in range(0, 1 << 20, 64) for part in data), tmp_path)


def test_atomic_mode_is_refused_without_the_servers_locks(job, nfs):
    lines = job(nfs("nolock"), "interleave", "file", "atomic")
    assert [line.startswith(f"class {UNSUPPORTED}:") and "locks" in line
            for line in lines] == [True, True], lines


@pytest.mark.parametrize("mount", ["locks", "nolock"])
@pytest.mark.parametrize("case", [
    "self strided", "self strided romio_ds_write enable", "pairs collective", "world collective",
    "world strided koine_unique_open true", "self pieces"])
def test_caching_clients_lose_no_byte(job, guests, nfs, tmp_path, mount, case):
    folder = nfs(mount)
    (tmp_path / "dots").write_bytes(b"." * 300 * 5 * 24)
    guests.check("cp", tmp_path / "dots", folder / "file")
    job(folder, "gaps", "file", *case.split(), **FOUR_RANKS)
    assert_server_has(guests, folder / "file",
                      b"".join(bytes([byte]) * 24 for byte in b"\1\2\3\4.") * 300, tmp_path)


def test_random_accesses(job, nfs):
    assert job(nfs("locks"), "test_random_access", 20) == []


def test_shared_pointers_and_atomic_mode(job, nfs):
    """The program expects a deleted file to be gone at once on every node."""
    assert job(nfs("lookups"), "test_sharing") == []
