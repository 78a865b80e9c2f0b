"""What other tools ask of their MPI, and the command lines that they then run."""

import re

import pytest

from harness import LOOPBACK, assert_healthy


def answer(koine, command, *words, **env):
    result = koine.run(koine.command(command), *words, env=env)
    assert_healthy(result)
    return result.stdout


def test_version_names_koine_and_whose_flags_it_takes(koine):
    """Horovod looks for the words. Others take what follows them in brackets for the version."""
    first, second = answer(koine, "mpirun", "--version").splitlines()
    assert re.fullmatch(r"mpirun \(Koine\) \d+\.\d+\.\d+", first)
    assert "Open MPI" in second and not re.search(r"\d|\(", second)


def test_ompi_info_claims_no_version_of_open_mpi(koine):
    text = answer(koine, "ompi_info", "-a")
    assert "Package: Koine" in text and not re.search(r"Open MPI:|Open MPI v?\d", text)
    assert re.search(r"MPI extensions:.*\bcuda\b", text)


@pytest.mark.parametrize("setting, value", [("on", "true"), ("off", "false")])
def test_ompi_info_tells_of_gpu_support(koine, setting, value):
    assert f"mca:mpi:base:param:mpi_built_with_cuda_support:value:{value}" in answer(
        koine, "ompi_info", "--parsable", "--all", KOINE_GPU_BUFFERS=setting).splitlines()


@pytest.mark.parametrize("abi", ["standard", "openmpi", "mpich", "MPICH5"])
def test_variables_suit_the_header(koine, abi):
    """PETSc's configure takes Hydra's variable as the sign of MPICH's mpiexec."""
    names = answer(koine, "mpiexec", "--oversubscribe", "-n", 1, "printenv", KOINE_ABI=abi)
    assert ("\nMPIR_CVAR_CH3" in names) == abi.lower().startswith("mpich")


SHOW = "sh", "-c", "echo $PMI_HOSTNAME $OMPI_COMM_WORLD_RANK $MPI_LOCALRANKID $PASSED"
COMMAND_LINES = {
    "horovod": "--allow-run-as-root --tag-output -np 4 -H a:2,b:2 -bind-to none -map-by slot "
               "-mca pml ob1 -mca btl ^openib -mca btl_tcp_if_include lo "
               "-x NCCL_SOCKET_IFNAME=lo -x PATH -x PASSED=yes",
    "deepspeed openmpi": "-n 4 -hostfile hosts --mca btl ^openib --mca btl_tcp_if_include lo "
                         "-x UCX_TLS=tcp -x PASSED=yes",
    "deepspeed mpich": "-n 4 -ppn 2 -genv PASSED=yes -genv MASTER_ADDR a -hosts a,b",
    "deepspeed impi": "-ppn 2 -genv I_MPI_PIN 0 -hosts a,b " +
                      "-n 1 -env PASSED yes SHOW : " * 3 + "-n 1 -env PASSED yes",
}


@pytest.mark.parametrize("tool", COMMAND_LINES)
def test_command_line(koine, tmp_path, tool):
    (tmp_path / "hosts").write_text("a slots=2\nb slots=2\n")
    words = [part for word in f"{COMMAND_LINES[tool]} SHOW".split()
             for part in (SHOW if word == "SHOW" else [word])]
    result = koine.run(koine.command("mpirun"), "-launcher", "fork", *words, env=LOOPBACK,
                       cwd=tmp_path)
    assert_healthy(result)
    assert sorted(re.findall(r"\w \d \d yes$", result.stdout, re.M)) == [
        "a 0 0 yes", "a 1 1 yes", "b 2 0 yes", "b 3 1 yes"]
