"""-gpus-per-proc, on machines that are only described."""

import os
import random
import re
from collections import Counter

import pytest

from explain.machines import unlike_hosts
from fabric.nics import NumaNodes, write_line
from harness import SOURCE
from mpiexec.gpu_machines import INTEGRATED, amd, intel, machine, nvidia
from mpiexec.jobs import HOST, assert_refused, lines, planned, sh, simulated

LEFT, RIGHT = "0-7", "8-15"
TWO_PACKAGES = {"HWLOC_SYNTHETIC": "package:2 core:8 pu:1"}
# The first on the bus are near the last CPUs.
CROSSED = [nvidia(0x10, RIGHT), nvidia(0x20, RIGHT), nvidia(0x30, LEFT), nvidia(0x40, LEFT)]
RADEONS = [amd(0x10, RIGHT, 10), amd(0x20, RIGHT, 2), amd(0x30, LEFT, 9), amd(0x40, LEFT, 11)]
MAXES = [intel(0x10, RIGHT), intel(0x20, LEFT, driver="xe")]
CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture(autouse=True)
def no_selection(monkeypatch):
    for name in list(os.environ):
        if re.match("CUDA_|ROCR_|HIP_|ZE_|GPU_DEVICE", name):
            monkeypatch.delenv(name)


@pytest.fixture
def plan(koine, tmp_path):
    def run(cards, flags, **env):
        return koine.mpiexec("--dry-run", *flags.split(), "true",
                             env={**machine(tmp_path, *cards), **TWO_PACKAGES, **env})
    return run


def shares(result, variable="CUDA_VISIBLE_DEVICES"):
    return " ".join(binding.partition(f", {variable}=")[2] for _, binding, _ in planned(result))


def rows_of_the_manual():
    text = (SOURCE / "docs/placement.md").read_text().partition("| GPUs of ranks 0, 1, ... |")[2]
    rows = re.findall(r"^\| `(.*)` \| (.*) \|$", text.partition("\n\n")[0], re.M)
    assert rows
    return [(flags, gpus.replace("; ", " ")) for flags, gpus in rows]


@pytest.mark.parametrize("flags, expected", rows_of_the_manual() + [
    ("-n 3 -g 1", "2 3 0"),
    ("-n 1 --gpus-per-proc=4", "0,1,2,3"),
    ("-n 2 -g 1 -bind-to none", "0 1"),
    ("-n 4 -g 1 -bind-to core", "2 3 0 1"),
    ("-n 2 -g 3", "0,2,3 0,1,2"),
    ("-n 2 -gpu-subdevs-per-proc 1", "2 0"),
    ("-n 2 -g 1 -gpu-subdevs-per-proc AUTO", "2 0"),
    ("-n 2 -g 1 -g AUTO", " "),
    ("-launcher fork -H a:2,b:2 -g 1", "2 3 0 1"),
    ("-H a:2,b:2 -g 1", "2 0 2 0"),
])
def test_nearest_gpus(plan, flags, expected):
    assert shares(plan(CROSSED, flags)) == expected


def test_a_far_rank_leaves_a_gpu_to_the_near_one(plan):
    cards = [nvidia(0x10, RIGHT), nvidia(0x20, RIGHT), nvidia(0x30, RIGHT), nvidia(0x40, LEFT)]
    assert shares(plan(cards, "-n 4 -g 1")) == "3 2 0 1"


def test_numa_distance_decides_where_no_gpu_is_local(plan):
    nodes = NumaNodes(((0, "0-3", "10 12 32 32"), (1, "4-7", "12 10 32 32"),
                       (2, "8-11", "32 32 10 12"), (3, "12-15", "32 32 12 10")))
    cards = [nvidia(0x10, "12-15", numa_node=3), nvidia(0x20, "4-7", numa_node=1), nodes]
    assert shares(plan(cards, "-n 2 -g 1 -map-by package -bind-to core")) == "1 0"


@pytest.mark.parametrize("seed", range(30))
def test_every_rank_gets_its_number_and_gpus_share_evenly(plan, seed):
    chance = random.Random(seed)
    count, ranks = chance.randint(1, 8), chance.randint(1, 16)
    each = chance.randint(1, count)
    cards = [nvidia(0x10 + i, chance.choice([LEFT, RIGHT, "0-3", ""])) for i in range(count)]
    given = [share.split(",") for share in shares(plan(cards, f"-n {ranks} -g {each}")).split()]
    assert [len(set(share)) for share in given] == [each] * ranks
    users = Counter(gpu for share in given for gpu in share)
    loads = [users[str(gpu)] for gpu in range(count)]
    assert sum(loads) == ranks * each and max(loads) - min(loads) <= 1


@pytest.mark.parametrize("visible, expected", [
    ("1,3", "3 1"),
    ("3,3,0", "3 0"),
    ("0,1,7,2", "1 0"),
    (f"{CROSSED[0].uuid},GPU-00000040", f"GPU-00000040 {CROSSED[0].uuid}"),
    ("MIG-aa,MIG-bb", "MIG-aa MIG-bb"),
])
def test_a_variable_narrows_the_choice(plan, visible, expected):
    assert shares(plan(CROSSED, "-n 2 -g 1", CUDA_VISIBLE_DEVICES=visible)) == expected


@pytest.mark.parametrize("order, expected", [("FASTEST_FIRST", "0 1"), ("PCI_BUS_ID", "1 0")])
def test_a_given_number_tells_one_of_unlike_cards_only_in_bus_order(plan, order, expected):
    cards = [nvidia(0x10, RIGHT, model="T400"), nvidia(0x20, LEFT)]
    assert shares(plan(cards, "-n 2 -g 1", CUDA_VISIBLE_DEVICES="0,1",
                       CUDA_DEVICE_ORDER=order)) == expected


@pytest.mark.parametrize("change", [{"is_hidden": True}, {"is_excluded": True},
                                    {"driver": "nouveau"}])
def test_a_gpu_that_cannot_be_used_has_no_number(plan, change):
    assert shares(plan([CROSSED[0].but(**change), *CROSSED[1:]], "-n 2 -g 1")) == "1 0"


def test_device_files_serve_where_there_is_no_bus(plan, tmp_path):
    for name in "nvidia3", "nvidia5", "nvidiactl", "nvidia-uvm":
        write_line(tmp_path / "dev" / name, "")
    assert shares(plan([], "-n 3 -g 1")) == "0 1 0"


def test_an_integrated_gpu_gives_way(plan):
    assert shares(plan([INTEGRATED, nvidia(0x10)], "-n 2 -g 1")) == "0 0"


@pytest.mark.parametrize("env, expected", [
    ({}, "1 0"),
    ({"ROCR_VISIBLE_DEVICES": "2,3"}, "3 2"),
    ({"ROCR_VISIBLE_DEVICES": "2,3", "CUDA_VISIBLE_DEVICES": "2,3"}, "3 2"),
    ({"ROCR_VISIBLE_DEVICES": "1,2,3", "HIP_VISIBLE_DEVICES": "1,2"}, "3 2"),
    ({"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0,3"}, "3 0"),
    ({"ROCR_VISIBLE_DEVICES": "GPU-8000000000000010,GPU-8000000000000040"}, "3 2"),
])
def test_amd_follows_the_nodes_of_its_driver(plan, env, expected):
    assert shares(plan(RADEONS, "-n 2 -g 1", **env), "ROCR_VISIBLE_DEVICES") == expected


def test_amd_partitions_count_and_hidden_cards_do_not(plan):
    cards = [amd(0x10, LEFT, 1, 2, is_hidden=True), amd(0x20, RIGHT, 3, 4), amd(0x30, LEFT, 5, 6)]
    assert shares(plan(cards, "-n 4 -g 1"), "ROCR_VISIBLE_DEVICES") == "2 3 0 1"


@pytest.mark.parametrize("cards, flags, env, expected", [
    (MAXES, "-n 4 -g 1", {}, "2 3 0 1"),
    (MAXES, "-n 2 -g 1", {"ZE_AFFINITY_MASK": "9,1,0.1,3"}, "3 1"),
    (MAXES, "-n 2 -g 1", {"ZE_AFFINITY_MASK": ""}, "2 0"),
    (MAXES, "-n 4 -g 1", {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}, "1 1 0 0"),
    (MAXES, "-n 4 -gpu-subdevs-per-proc 1", {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"},
     "1.0 1.1 0.0 0.1"),
    (MAXES, "-n 3 -gpu-subdevs-per-proc 1",
     {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE", "ZE_AFFINITY_MASK": "0.1,0.2,1"}, "1.0 1.1 0.1"),
    ([INTEGRATED.but(cpus=LEFT), MAXES[0]], "-n 2 -g 1", {}, "2 0"),
    ([INTEGRATED.but(cpus=LEFT), MAXES[0]], "-n 2 -g 1", {"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"},
     "0 1"),
])
def test_intel_counts_tiles_or_cards(plan, cards, flags, env, expected):
    assert shares(plan(cards, flags, **env), "ZE_AFFINITY_MASK") == expected


def variables_of_ranks(koine, *flags, env):
    """Each rank's own, as the program finds them, with any name that is there twice."""
    result = koine.mpiexec("-l", *flags, "env", env=env)
    ranks = {}
    for rank, entry in re.findall(r"^\[(\d+)\] ((?:CUDA|ROCR|HIP|ZE|GPU_DEVICE)_.*)",
                                  "\n".join(lines(result)), re.M):
        ranks.setdefault(int(rank), []).append(entry)
    return [" ".join(ranks[rank]) for rank in sorted(ranks)]


@pytest.mark.skipif(len(CPUS) < 2, reason="BINDING NEEDS TWO CPUS")
def test_ranks_start_with_the_gpus_of_their_cpus(koine, tmp_path):
    env = machine(tmp_path, nvidia(0x10, str(CPUS[1])), nvidia(0x20, str(CPUS[0])))
    assert variables_of_ranks(koine, "-n", 2, "-g", 1, "-bind-to", f"user:{CPUS[0]},{CPUS[1]}",
                              env=env) == [
        f"CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={gpu}" for gpu in (1, 0)]


@pytest.mark.parametrize("flags", [("-n", 2), simulated("a,b")], ids=["one_host", "simulated"])
def test_a_given_list_is_replaced_and_keeps_its_order(koine, tmp_path, flags):
    env = {**machine(tmp_path, *(nvidia(0x10 + i) for i in range(4))),
           "CUDA_VISIBLE_DEVICES": "3,1"}
    assert variables_of_ranks(koine, *flags, "-g", 1, env=env) == [
        "CUDA_VISIBLE_DEVICES=3", "CUDA_VISIBLE_DEVICES=1"]


def test_slurms_other_lists_do_not_hide_an_amd_gpu(koine, tmp_path):
    names = "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES"
    env = {**machine(tmp_path, *(amd(0x10 + i, "", i + 1) for i in range(4))),
           **dict.fromkeys(names, "2,3")}
    assert variables_of_ranks(koine, "-n", 2, "-g", 1, env=env) == [
        f"CUDA_VISIBLE_DEVICES=0 GPU_DEVICE_ORDINAL=0 ROCR_VISIBLE_DEVICES={gpu}" for gpu in (2, 3)]


def test_zero_hides_every_gpu_and_auto_none(koine, tmp_path):
    env = {**machine(tmp_path), "CUDA_VISIBLE_DEVICES": "5"}
    assert variables_of_ranks(koine, "-n", 1, "-g", 0, env=env) == [
        "CUDA_VISIBLE_DEVICES=-1 ROCR_VISIBLE_DEVICES=-1 ZE_AFFINITY_MASK=-1"]
    assert variables_of_ranks(koine, "-n", 1, "-g", "auto", env=env) == ["CUDA_VISIBLE_DEVICES=5"]


def test_each_program_has_its_own_list(koine, tmp_path):
    env = machine(tmp_path, *(nvidia(0x10 + i) for i in range(4)))
    show = sh("echo $PMI_RANK $CUDA_VISIBLE_DEVICES")
    assert lines(koine.mpiexec("-g", 1, "-n", 2, *show, ":", "-n", 1, "-env",
                               "CUDA_VISIBLE_DEVICES", 3, *show, env=env)) == ["0 0", "1 1", "2 3"]


def test_each_host_looks_for_itself(koine, tmp_path):
    hosts = unlike_hosts(tmp_path, **{
        host: "export KOINE_SYSFS=" + machine(tmp_path / host, *cards)["KOINE_SYSFS"]
        for host, cards in (("a", [nvidia(0x10), nvidia(0x20)]), ("b", [amd(0x10, "", 1)]))})
    result = koine.mpiexec(*hosts, "-ppn", 2, "-g", 1, "-report-bindings", "true")
    assert result.returncode == 0 and sorted(re.findall(r"on (\w): .*, (.*)", result.stderr)) == [
        ("a", "CUDA_VISIBLE_DEVICES=0"), ("a", "CUDA_VISIBLE_DEVICES=1"),
        ("b", "ROCR_VISIBLE_DEVICES=0"), ("b", "ROCR_VISIBLE_DEVICES=0")]


def test_a_login_node_plans_without_gpus(plan):
    assert planned(plan([], "-H a -g 1"))[0][1].endswith("GPUs not known here")


@pytest.mark.parametrize("value", ["many", "-1", "1.5", ""])
def test_wrong_number(koine, value):
    assert_refused(koine.mpiexec("-gpus-per-proc", value, "true"), "-gpus-per-proc needs a")


@pytest.mark.parametrize("flags", ["-bind-to gpu", "-map-by gpu1:2", "-bind-to gpu-subdev"])
def test_hydras_binding_to_gpus_is_refused_with_advice(koine, flags):
    assert_refused(koine.mpiexec(*flags.split(), "true"), "-gpus-per-proc gives")


@pytest.mark.parametrize("dry", [(), ("--dry-run",)], ids=["run", "dry_run"])
@pytest.mark.parametrize("cards, env, words", [
    ([], {}, "it has no GPU"),
    (CROSSED[:1], {}, "2 GPUs: it has 1 "),
    (CROSSED, {"CUDA_VISIBLE_DEVICES": "1"}, "CUDA_VISIBLE_DEVICES=1 leaves it 1"),
    (CROSSED, {"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES= leaves it no GPU"),
    ([nvidia(0x10, driver="")], {}, "its kernel driver is missing, not nvidia"),
    ([nvidia(0x10, is_hidden=True)], {}, "/dev/nvidia239: No such file"),
])
def test_too_few_gpus(koine, tmp_path, dry, cards, env, words):
    result = koine.mpiexec(*dry, "-n", 2, "-g", 2, "echo", "ran",
                           env={**machine(tmp_path, *cards), **env})
    assert_refused(result, words, *([] if dry else [HOST]))
    assert not result.stdout
