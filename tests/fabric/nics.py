"""Writes sysfs trees that describe network nics, for KOINE_SYSFS."""

from dataclasses import dataclass, replace

DEFAULT_SUBNET = "fe80:0000:0000:0000"


@dataclass(frozen=True)
class Nic:
    name: str
    driver: str
    rate: str
    link_layer: str = "InfiniBand"
    node_type: str = "1: CA"
    states: tuple = ("4: ACTIVE",)
    gids: tuple = (f"{DEFAULT_SUBNET}:0002:c903:00f1:2a41",)
    model: str = ""
    cpus: str = ""
    numa_node: int = -1

    def but(self, **changes):
        return replace(self, **changes)

    def write(self, root):
        device = add_device(root, "infiniband", self.name, self.driver)
        write_place(device, self.cpus, self.numa_node)
        write_line(device / "node_type", self.node_type)
        if self.model:
            write_line(device / "hca_type", self.model)
        if not self.driver:
            write_line(device / "parent", "eth0")
        for number, state in enumerate(self.states, 1):
            port = device / "ports" / str(number)
            write_line(port / "state", state)
            write_line(port / "rate", self.rate if "ACTIVE" in state else "10 Gb/sec (4X SDR)")
            write_line(port / "link_layer", self.link_layer)
            for index, gid in enumerate([*self.gids, ":".join(["0000"] * 8)]):
                write_line(port / "gids" / str(index), gid)


@dataclass(frozen=True)
class Slingshot:
    carrier: int = 1
    name: str = "cxi0"
    cpus: str = ""
    numa_node: int = -1
    has_interface: bool = True

    def but(self, **changes):
        return replace(self, **changes)

    def write(self, root):
        device = add_device(root, "cxi", self.name, "cxi_ss1")
        write_place(device, self.cpus, self.numa_node)
        if self.has_interface:
            write_line(device / "device/net/hsn0/carrier", self.carrier)
            write_line(device / "device/net/hsn0/speed", 200000 if self.carrier else -1)


@dataclass(frozen=True)
class NumaNodes:
    """Each is its number, its CPUs and its distances to all."""
    nodes: tuple

    def write(self, root):
        folder = root / "devices/system/node"
        write_line(folder / "online", ",".join(str(node[0]) for node in self.nodes))
        for number, cpus, distances in self.nodes:
            write_line(folder / f"node{number}/cpulist", cpus)
            write_line(folder / f"node{number}/distance", distances)


CONNECTX3 = Nic("mlx4_0", "mlx4_core", "56 Gb/sec (4X FDR)", states=("4: ACTIVE", "1: DOWN"),
                model="MT4099")
CONNECTX5 = Nic("mlx5_0", "mlx5_core", "100 Gb/sec (4X EDR)", model="MT4119")
OTHER_SUBNET = CONNECTX5.but(gids=("fe80:0000:0000:0007:0002:c903:00f1:2a41",))
PORT_DOWN = CONNECTX5.but(states=("1: DOWN",))
ROCE_WITHOUT_ADDRESS = Nic("mlx5_2", "mlx5_core", "25 Gb/sec (1X EDR)", "Ethernet",
                           model="MT4117")
ROCE = ROCE_WITHOUT_ADDRESS.but(gids=(*CONNECTX5.gids, "0000:0000:0000:0000:0000:ffff:0a00:0001"))
SOFT_ROCE = ROCE.but(name="rxe0", driver="", rate="2.5 Gb/sec (1X SDR)")
IWARP = Nic("cxgb4_0", "cxgb4", "40 Gb/sec (4X QDR)", "Ethernet", "4: RNIC")
OMNI_PATH = Nic("hfi1_0", "hfi1", "100 Gb/sec (4X EDR)")
EFA = Nic("rdmap0s6", "efa", "100 Gb/sec (4X EDR)", "Unknown", "7: unspecified")


def write_line(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def write_place(device, cpus, numa_node):
    write_line(device / "device/local_cpulist", cpus)
    write_line(device / "device/numa_node", numa_node)


def add_device(root, kind, name, driver):
    device = root / "devices" / name
    (device / "device").mkdir(parents=True)
    if driver:
        (device / "device/driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
    (root / "class" / kind).mkdir(parents=True, exist_ok=True)
    (root / "class" / kind / name).symlink_to(f"../../devices/{name}")
    return device


def write_sysfs(root, *nics):
    """Returns the root, as text."""
    root.mkdir(parents=True)
    for nic in nics:
        nic.write(root)
    return str(root)
