"""Hosts that differ, all on this machine, and the reports on them."""

import json
import shutil

from fabric.nics import write_sysfs
from harness import Koine

# It stands for rsh. A host is what its file of shell commands makes it.
LOGIN = """#!/bin/sh
profile=${0%/*}/$1.sh
shift
[ ! -e "$profile" ] || . "$profile"
exec sh -c "$*"
"""


def unlike_hosts(folder, **profiles):
    """mpiexec's flags for hosts with those names, each of which first runs its commands."""
    (folder / "login").write_text(LOGIN)
    (folder / "login").chmod(0o755)
    for host, commands in profiles.items():
        (folder / f"{host}.sh").write_text(commands + "\n")
    return "-launcher", "rsh", "-launcher-exec", folder / "login", "-hosts", ",".join(profiles)


def sysfs(folder, nic):
    return write_sysfs(folder / "sys", nic)


def copy_of(koine, folder):
    """A moved installation, with room for a settings file."""
    shutil.copytree(koine.build / "bin", folder / "bin", symlinks=True)
    (folder / "etc").mkdir()
    (folder / "lib").mkdir()
    shutil.copy(koine.build / "lib/libmpi_abi.so.1", folder / "lib")
    return Koine(folder)


def info(koine, *flags, env=None):
    """With no srun on the path, which would look for a cluster."""
    return koine.run(koine.command("koine"), "info", *flags, env={"PATH": "/none", **(env or {})})


def findings(result):
    """(severity, kind, hosts) for each in the output of doctor --json, whose status must fit."""
    found = json.loads(result.stdout)["findings"]
    assert all(finding["mend"] for finding in found)
    has_fault = any(finding["severity"] == "fault" for finding in found)
    assert (result.returncode, result.stderr) == (int(has_fault), ""), result
    return [(finding["severity"], finding["kind"], " ".join(finding["hosts"])) for finding in found]
