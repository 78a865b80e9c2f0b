"""Each tests/fuzz/<name>.c is a libFuzzer target, run here briefly and the same way every time.

For a long search, run BUILD/tests/fuzz/<name>/target on the folder `corpus` beside it.
"""

import shutil
import struct
import subprocess
import warnings

import pytest

from harness import SOURCE

RUNS = 20000
BASE = "src/base/descriptors.c src/base/error.c src/base/log.c src/base/memory.c src/base/map.c"
SETTINGS = "src/base/settings*.c src/base/suggest.c src/base/prefix.c src/base/text.c"
PLACEMENT = f"{BASE} src/wireup/mapping.c src/wireup/placement.c"
PMI_CLIENT = (f"{PLACEMENT} {SETTINGS} src/wireup/pmi/*.c src/base/escape.c "
              "src/wireup/stream.c src/wireup/ancestors.c src/wireup/proof.c "
              "src/base/local_socket.c src/base/fork.c src/wireup/mutex.c")
TCP_WIRE = (f"{BASE} {SETTINGS} src/base/files.c src/wireup/stream.c src/wireup/proof.c "
            "src/wireup/failed.c "
            + " ".join(f"src/transport/tcp/{name}.c"
                       for name in "address handshake state receive silence".split()))
COMMAND = f"{BASE} cmd/common/number.c cmd/common/pool.c cmd/common/words.c"
HOST_FILE = (f"{COMMAND} {SETTINGS} src/base/cpu_list.c cmd/mpiexec/plan/host*.c "
             "cmd/mpiexec/plan/text_file.c cmd/mpiexec/bind/cpus.c cmd/mpiexec/control/bytes.c")
PMI_SERVER = (f"{COMMAND} src/base/escape.c cmd/mpiexec/control/pmi_request.c "
              "cmd/mpiexec/control/bytes.c")


def packet(payload, framing=0, room=0):
    """Every byte of it must be ASCII."""
    return struct.pack("<II16xQ", framing, room, len(payload) << 8).decode() + payload


def pmi2(*replies):
    return "".join(f"{len(reply):<6}{reply}" for reply in replies)


# For each target: patterns for the sources that it needs, and inputs to start from.
TARGETS = {
    "host_file": (HOST_FILE, [
        "n1 slots=4 max_slots=8 # a\nme@n[2-3]:2 port=22 // b\n/* c\n*/ +n0\n[fe80::1]:2\n::1\n",
        "rank 1=n1 slot=1:0-2\nrank 0=+n0 slot=2,3;0:*\n",
    ]),
    "host_range": (f"{COMMAND} cmd/mpiexec/plan/host_range.c", [
        "n[008-010,20],gpu2 r[0-1]b[1-2]-ib",
        "n[2147483646-2147483647]",
    ]),
    "settings_file": (f"{BASE} {SETTINGS}", [
        "\ufeff# a\r\nexport KOINE_CC='gcc # 1' # b\r; c\nspin-time = 2 ms\nexplian=\nx\n",
    ]),
    "pmi_requests": (PMI_SERVER, [
        "\5cmd=put kvsname=a key=k value=v\nmcmd=spawn\nescaped=1\narg1=a%0Ab %\nendcmd\n",
    ]),
    "agent_reports": (f"{COMMAND} cmd/mpiexec/control/message.c cmd/mpiexec/control/bytes.c", [
        "Welcome\n\1K00000001" + "\33@" * 20 + "\2" + "\33@" * 3 + "\33Jx\n",
        "a\0\33\n" * 400,
    ]),
    "tcp_wire": (TCP_WIRE, [
        "\20koine/1" + "\0" * 200,
        "\14" + packet("") + packet("a" * 32, 1) + packet("b" * 100, room=60) + packet("", 2),
        "\40" + packet("c" * 0x120, room=0x120) + packet("d" * 8) + packet("e" * 33, room=33),
        "\7" + packet("f" * 70, 4, room=70) + packet("", 4) + packet("g" * 8),
    ]),
    "pmi_mapping": (PLACEMENT, [
        "\6\3(vector,(0,1,3),(1,1,1))",
        "\50\7(vector,(0,3,2))",
        "\21\0(vector,[(0,1,2),[1]x3]x2,0)",
    ]),
    "pmi_replies": (PMI_CLIENT, [
        "cmd=response_to_init rc=0 pmi_version=1 koine=1\ncmd=my_kvsname kvsname=18.0\n"
        "cmd=appnum appnum=-1\ncmd=universe_size size=4\n"
        "cmd=get_result rc=0 value=(vector,(0,2,2))\ncmd=put_result rc=0\ncmd=barrier_out\n"
        f"cmd=get_result rc=0 value={'0f' * 400}\n",
        "cmd=response_to_init pmi_version=1 koine=1 kvsname=k appnum=1 universe=9 "
        "mapping=(vector,(0,1,5))\ncmd=put_result\ncmd=barrier_out\ncmd=get_result value=0f\n",
        "cmd=response_to_init rc=-1\ncmd=response_to_init rc=0 pmi_version=2\n" + pmi2(
            "cmd=fullinit-response;rc=0;appnum=1;", "cmd=job-getid-response;jobid=2.0;",
            "cmd=info-getjobattr-response;value=8;",
            "cmd=info-getjobattr-response;value=(vector,(0,2,2));", "cmd=kvs-put-response;",
            "cmd=kvs-fence-response;rc=0;", "cmd=kvs-get-response;found=TRUE;value=00ff;"),
    ]),
}


def test_every_target_has_a_row():
    assert {path.stem for path in SOURCE.glob("tests/fuzz/*.c")} == set(TARGETS)


@pytest.mark.parametrize("name", TARGETS)
def test_short_run(koine, name):
    if not shutil.which("clang"):
        warnings.warn("THE FUZZERS DID NOT RUN: clang is not installed")
        pytest.skip("libFuzzer needs clang")
    patterns, seeds = TARGETS[name]
    folder = koine.build / "tests/fuzz" / name
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "corpus").mkdir(parents=True)
    sources = sorted({path for pattern in patterns.split() for path in SOURCE.glob(pattern)})
    subprocess.run(["clang", "-g", "-D_GNU_SOURCE", "-fsanitize=fuzzer,address,undefined",
                    "-fno-sanitize-recover=all", "-Isrc", "-Icmd", "-Icmd/mpiexec",
                    f"-I{koine.build}/include", "-o", folder / "target", f"tests/fuzz/{name}.c",
                    *sources], cwd=SOURCE, check=True)
    for number, seed in enumerate(seeds):
        (folder / "corpus" / str(number)).write_bytes(seed.encode())
    # Compared values include addresses, and reloading goes by the clock; both differ between runs.
    result = koine.run(folder / "target", "-seed=1", "-use_cmp=0", "-reload=0", f"-runs={RUNS}",
                       "corpus", cwd=folder)
    assert result.returncode == 0 and f"Done {RUNS} runs" in result.stderr, result.stderr[-4000:]
