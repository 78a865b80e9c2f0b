"""Debian's real Grid Engine on the hosts of cluster/hosts.py: sge_qmaster on `head`, and sge_execd
on the others, each with a queue of its own. The parallel environment `tight` lets qrsh start
tasks, and `loose` does not."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from cluster.hosts import Hosts
from harness import assert_healthy
from mpiexec.jobs import wait_for

PACKAGES = [f"gridengine-{part}" for part in ("common", "client", "exec", "master")]


def unpack(folder):
    """Installing the packages would add a mail server to this machine, and start the daemons."""
    if folder.exists():
        return
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        # The lists of packages may be missing or old.
        script = 'apt-get download "$@" || { apt-get update -qq && apt-get download "$@"; }'
        result = subprocess.run(["sh", "-c", script, "sh", *PACKAGES], cwd=scratch, text=True,
                                capture_output=True)
        assert not result.returncode, result.stderr
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, "root"], cwd=scratch, check=True)
        Path(scratch, "root").rename(folder)


BOOTSTRAP = """\
admin_user none
default_domain none
ignore_fqdn true
spooling_method classic
spooling_lib libspoolc
spooling_params {root}/default/common;{root}/spool
binary_path /usr/sbin
qmaster_spool_dir {root}/spool
security_mode none
listener_threads 1
worker_threads 1
scheduler_threads 1
"""

# Each of Grid Engine's objects is edited as text, starting from its defaults.
SET_UP = r"""
cd "$SGE_ROOT"
PATH=/usr/lib/gridengine:$PATH share=/usr/share/gridengine
edit() { EDITOR=$SGE_ROOT/edit EDITS=$1 qconf "$2" ${3:+"$3"}; }
printf '#!/bin/sh\nsed -Ei "$EDITS" "$1"; touch -d tomorrow "$1"\n' >edit
chmod +x edit
sed -E 's/^(min_[ug]id) .*/\1 0/; s,^(execd_spool_dir) .*,\1 /run/execd,;
        s/^(login_shells) .*/\1 none/; s,^(mailer) .*,\1 /bin/true,;
        s/flush_time=[0-9:]*/& accounting_flush_time=00:00:00/' \
    $share/default-configuration >configuration
spoolinit classic libspoolc "$PWD/default/common;$PWD/spool" init
spooldefaults configuration "$PWD/configuration"
spooldefaults complexes $share/util/resources/centry
spooldefaults usersets $share/util/resources/usersets
spooldefaults managers root
sge_qmaster
until qconf -sh; do sleep 0.05; done
qconf -as head
for node; do qconf -ah "$node"; done
edit 's/^(flush_submit_sec|flush_finish_sec) .*/\1 1/; s/^(schedule_interval) .*/\1 0:0:1/
      s/^(job_load_adjustments) .*/\1 NONE/' -msconf
rule='s/^(slots) .*/\1 99/; s/^(allocation_rule) .*/\1 $round_robin/'
edit "$rule; s/^(control_slaves) .*/\\1 TRUE/" -ap tight
edit "$rule; s/^(control_slaves) .*/\\1 FALSE/" -ap loose
for node; do
    edit "s/^(hostlist) .*/\\1 $node/; s/^(slots) .*/\\1 64/; s/^(pe_list) .*/\\1 tight loose/
          s/^(load_thresholds) .*/\\1 NONE/; s,^(tmpdir) .*,\\1 /run/tmp,
          s,^(shell) .*,\\1 /bin/sh,; s/^(notify) .*/\\1 00:00:05/" -aq "$node.q"
done
"""


class GridEngine(Hosts):
    def __init__(self, packages, nodes=3):
        super().__init__(nodes)
        self.packages = packages
        self.root = self.folder / "sge"

    def enter(self, *arguments, **options):
        return [*super().enter(*arguments, **options), f"SGE_ROOT={self.root}"]

    def start(self):
        shutil.copytree(self.packages / "var/lib/gridengine", self.root, symlinks=True)
        for folder in "default/common", "spool/job_scripts":
            (self.root / folder).mkdir(parents=True)
        (self.root / "default/common/bootstrap").write_text(BOOTSTRAP.format(root=self.root))
        (self.root / "default/common/act_qmaster").write_text("head\n")
        # The programs look for each other in /usr.
        for node in self.inits:
            assert_healthy(self.run("mount", "-t", "overlay", "-o",
                                    f"lowerdir=/usr:{self.packages}/usr", "overlay", "/usr",
                                    node=node))
        result = self.run("sh", "-ec", SET_UP, "sh", *self.nodes)
        assert not result.returncode, result.stderr
        for node in self.nodes:
            self.start_script(node, 'mkdir /run/execd; env -i SGE_ROOT="$1" /usr/sbin/sge_execd',
                              self.root)
        # A job would get only the hosts that have reported so far.
        wait_for(lambda: len(self.run("qselect").stdout.split()) == len(self.nodes)
                 and not self.run("qselect", "-qs", "u").stdout)

    def submit(self, flags, script):
        """Starts a job whose first host is n1. Returns its folder, in which `out` is its output."""
        folder = Path(tempfile.mkdtemp(dir=self.shared))
        assert_healthy(self.run("qsub", "-cwd", "-j", "y", "-o", "out", "-masterq", "n1.q",
                                *flags.split(), input=script, cwd=folder))
        return folder

    def open_job(self, flags):
        """The variables of a job that only waits. With them, a command on n1 acts for the job."""
        path = self.submit(flags, "env >new; mv new variables; sleep 1000") / "variables"
        wait_for(path.exists)
        return dict(line.split("=", 1) for line in path.read_text().splitlines())
