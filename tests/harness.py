"""Runs the built commands and test programs as a user would."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
# Keeps every transport on this machine.
LOOPBACK = {"KOINE_TCP_INTERFACES": "lo", "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}


def clean_environment():
    """The caller's settings and batch system must not reach a test."""
    foreign = ("KOINE_", "SLURM_", "PMI", "OMPI_", "MPIEXEC_", "PBS_", "LSB_", "PE_HOSTFILE",
               "FLUX_", "SGE_",
               "UCX_", "FI_", "KUBERNETES_", "_CONDOR_", "CUDA_STANDIN_", "TEST_MEMORY",
               "TEST_SCALE", "HYDRA_", "I_MPI_", "MV2_", "MVP_", "PRTE_")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


def is_hydra(word):
    return "mpiexec" in word and os.path.realpath(shutil.which(word) or word).endswith(".hydra")


@dataclass(frozen=True)
class Koine:
    build: Path
    # For every command, unless its test gives other values.
    settings: dict = field(default_factory=dict, hash=False)

    def command(self, name):
        return self.build / "bin" / name

    def program(self, name):
        """The program built from tests/<name>.c, such as "p2p/test_modes"."""
        return self.build / "tests" / name

    @property
    def cuda_standin(self):
        """The folder with the stand-in for libcuda.so.1."""
        return self.build / "tests/gpu/standin"

    def over(self, transport):
        """The settings for that transport. pytest's --transports stands in for tcp, and for ""."""
        chosen = self.settings.get("KOINE_TRANSPORTS") if transport in ("tcp", "") else None
        return {"KOINE_TRANSPORTS": chosen or transport, **LOOPBACK}

    def run(self, *argv, env=None, input="", timeout=120, cwd=None, text=True):
        """Returns a CompletedProcess. On a timeout, kills the process group and fails."""
        argv = [str(word) for word in argv]
        env = {**clean_environment(), **self.settings, **(env or {})}
        with subprocess.Popen(argv, env=env, cwd=cwd, text=text,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, start_new_session=True) as process, \
                ExitStack() as stack:
            # Hydra fails at times when it passes the end of its input to a job that has just ended.
            if not input and any(map(is_hydra, argv)):
                stack.callback(os.close, os.dup(process.stdin.fileno()))
            try:
                out, err = process.communicate(input or None, timeout)
            except subprocess.TimeoutExpired as hang:
                os.killpg(process.pid, signal.SIGKILL)
                # Reading on would wait for children in other process groups.
                raise AssertionError(f"{argv} hung: {hang.stdout}, {hang.stderr}") from None
        return subprocess.CompletedProcess(argv, process.returncode, out, err)

    def mpiexec(self, *argv, **options):
        return self.run(self.command("mpiexec"), *argv, **options)


def assert_healthy(result):
    """A healthy job succeeds and prints no message."""
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
