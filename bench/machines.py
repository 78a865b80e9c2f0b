"""Machines that are only described: folders for KOINE_SYSFS, on which rank i runs on CPU i."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    sockets: int
    # In each socket, in each NUMA node, and sharing each last-level cache.
    cores: int
    numa_cores: int
    cache_cores: int
    # Whether the CPUs are numbered round the sockets, as when ranks are dealt to those in turn.
    cyclic: bool = False
    cache_kib: int = 1024

    @property
    def cpus(self) -> int:
        return self.sockets * self.cores

    def domain(self, cpu: int, cores: int) -> int:
        """The number of the CPU's domain, where each has that many cores."""
        socket, core = divmod(cpu, self.cores)
        if self.cyclic:
            core, socket = divmod(cpu, self.sockets)
        return socket * -(-self.cores // cores) + core // cores

    def cpu_list(self, domain: int, cores: int) -> str:
        return ",".join(str(cpu) for cpu in range(self.cpus) if self.domain(cpu, cores) == domain)

    def describe(self, folder: Path) -> dict[str, str]:
        """Fills the folder, and returns the environment that names it."""
        numa_nodes = self.domain(self.cpus - 1, self.numa_cores) + 1
        files = {"cpu/online": f"0-{self.cpus - 1}", "node/online": f"0-{numa_nodes - 1}",
                 "cpu/cpu0/cache/index2/size": f"{self.cache_kib}K"}
        for node in range(numa_nodes):
            files[f"node/node{node}/cpulist"] = self.cpu_list(node, self.numa_cores)
        for cpu in range(self.cpus):
            for name, cores in (("topology/core_siblings_list", self.cores),
                                ("cache/index3/shared_cpu_list", self.cache_cores)):
                files[f"cpu/cpu{cpu}/{name}"] = self.cpu_list(self.domain(cpu, cores), cores)
        for name, text in files.items():
            path = folder / "devices/system" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
        return {"KOINE_SYSFS": str(folder)}
