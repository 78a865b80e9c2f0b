"""Grid Engine's limits, accounting and signals hold for ranks on other hosts."""

import re

from mpiexec.jobs import count_signals, lines, sh, wait_for


def test_limits_and_accounting_hold(hosts, koine):
    folder = hosts.submit("-pe tight 2 -N counted -l h_fsize=1M,h_cpu=77 -q n1.q,n2.q", f"""
        {koine.command("mpiexec")} -H n2 sh -c 'echo $(ulimit -t) $(ulimit -f); ulimit -St 1
                                                 trap exit\\ 0 XCPU; while :; do :; done'""")

    def seconds_on_n2():
        return re.search(r"hostname +n2.*?\ncpu +([\d.]+)",
                         hosts.run("qacct", "-j", "counted").stdout, re.S)

    assert float(wait_for(seconds_on_n2)[1]) > 0.5
    assert (folder / "out").read_text() == "77 2048\n"


def test_notice_reaches_each_rank_once_and_qdel_leaves_none(hosts, koine):
    signals = koine.program("mpiexec/signals")
    folder = hosts.submit("-pe tight 2 -N doomed -notify -q n1.q,n2.q", f"""
        trap : USR2; {koine.command("mpiexec")} sh -c 'trap : USR2; "$@"; exec tail -f /dev/null' \\
            sh {signals} . 12""")
    count_signals(folder, 2, lambda: hosts.run("qdel", "doomed"))
    wait_for(lambda: (folder / "out").read_text().count("\n") == 2)
    assert (folder / "out").read_text() == "1\n1\n"
    wait_for(lambda: hosts.run("pidof", "tail", node="n2").returncode)


def test_each_host_has_the_jobs_folder_of_its_own_queue(sge):
    def folders(path, *flags):
        return lines(sge.run("env", f"TMPDIR={path}", sge.mpiexec, *flags, "-H", "n2",
                             *sh("cd $TMPDIR && pwd")))

    own = sge.env["TMP"]
    assert folders(own) == [own.replace("n1.q", "n2.q")]
    assert folders(sge.hosts.shared) == [str(sge.hosts.shared)]
    assert folders(own, "-launcher", "ssh") == ["/run/tmp"]
    shared = sge.hosts.shared / own.rpartition("/")[2]
    shared.mkdir()
    assert folders(shared, "-launcher", "ssh") == [str(shared)]


def test_host_that_lacks_the_directory_uses_the_home(sge):
    result = sge.run(sge.mpiexec, "-H", "n2", *sh('test "$(pwd)" = ~'), cwd=sge.env["TMP"])
    assert result.returncode == 0 and "n2 has no directory" in result.stderr


def test_environment_that_forbids_qrsh_still_works(hosts, koine):
    env = hosts.open_job("-pe loose 3")

    def mpiexec(*argv):
        return hosts.run(koine.command("mpiexec"), *argv, node="n1", env=env)

    result = mpiexec(*sh("echo $(uname -n) ${SSH_CLIENT:+ssh}"))
    assert sorted(result.stdout.splitlines()) == ["n1", "n2 ssh", "n3 ssh"]
    assert result.returncode == 0 and "outside the job's limits" in result.stderr
    assert ("launcher: ssh, since the parallel environment has control_slaves FALSE"
            in lines(mpiexec("-dry-run", "true")))
    refused = mpiexec("-launcher", "sge", "true")
    assert refused.returncode == 1 and "didn't accept task" in refused.stderr


def test_jobs_in_a_row_on_one_slot_need_no_ssh(hosts, koine):
    script = 'for i in 1 2 3 4; do "$0" -H n2 sh -c \'echo ${SSH_CLIENT:-task}\'; done'
    result = hosts.run("sh", "-c", script, koine.command("mpiexec"), node="n1",
                       env=hosts.open_job("-pe tight 3"))
    assert lines(result) == ["task"] * 4
