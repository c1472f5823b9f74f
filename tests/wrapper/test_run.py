"""`gpuwhy run`, around real processes."""

import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gpuwhy.cli.main import main
from tests.nvml_double import H100
from tests.support import gpu_job
from tests.support.processes import GPUWHY, Process, children_of, eventually, is_running
from tests.support.tools import need_root

RUN = (*GPUWHY, "run")
# It names each signal as it comes, and ends on SIGTERM.
LISTENS = """
import os, signal
wanted = {signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", os.getpid(), flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGTERM:
    print(got.name, flush=True)
raise SystemExit(7)
"""


@pytest.fixture
def listening(cleanup):
    command = [*RUN, "--", sys.executable, "-S", "-c", LISTENS]
    wrapper = cleanup.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0)
    )
    job = int(wrapper.stdout.readline().split()[1])
    cleanup.callback(lambda: is_running(job) and os.kill(job, signal.SIGKILL))
    eventually(lambda: len(children_of(wrapper.pid)) == 5)  # with two witnesses, the sentry and the watcher
    return wrapper, job


def test_streams_descriptors_environment_dispositions_and_status_pass_through(tmp_path):
    script = 'cat; printf "\\377" >&2; echo "$@" >&3; env | sort; grep ^Sig[BI] /proc/self/status; exit 3'
    job = ("sh", "-c", script, "sh", "--report", "a b", "--")

    def through(*words):
        shell = ("sh", "-c", 'trap "" HUP TERM; exec "$@" 3>&1', "sh", *words)
        return subprocess.run(shell, input=b"\0\xff", capture_output=True, env={"PATH": os.environ["PATH"]})

    plain, wrapped = through(*job), through(*RUN, "--no-probe", "--", *job)
    assert [line for line in wrapped.stdout.split(b"\n") if not line.startswith(b"GPUWHY_")] == plain.stdout.split(
        b"\n"
    )
    assert (wrapped.returncode, wrapped.stderr[:10]) == (3, b"\xff\nJob pid-")
    assert b"It exited with status 3" in wrapped.stderr


def test_a_crash_ends_it_by_the_same_signal_after_the_account(tmp_path):
    (tmp_path / "job").write_text("kill -SEGV $$  # a script without a first line that names its shell\n")
    (tmp_path / "job").chmod(0o755)
    result = subprocess.run([*RUN, "--report=a.md", "./job"], capture_output=True, cwd=tmp_path)
    assert (result.returncode, b"ended by signal 11 (Segmentation fault)" in result.stderr) == (-signal.SIGSEGV, True)
    assert (tmp_path / "a.md").read_text().startswith("# Job pid-")


def test_pkill_by_the_jobs_name_signals_it_once_and_pkill_gpuwhy_reaches_it(listening):
    wrapper, job = listening
    for name, each in ((b"sigwait(wanted)", signal.SIGUSR1), (b"gpuwhy\0run", signal.SIGUSR2)):
        for pid in (*children_of(wrapper.pid), wrapper.pid):
            if name in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, each)
        assert wrapper.stdout.readline() == f"{each.name}\n"
    wrapper.terminate()
    assert (wrapper.stdout.read(), wrapper.wait(), is_running(job)) == ("", 7, False)


def test_the_job_outlives_every_helper(listening):
    wrapper, job = listening
    for helper in set(children_of(wrapper.pid)) - {job}:
        os.kill(helper, signal.SIGKILL)
    wrapper.terminate()
    assert (wrapper.wait(), wrapper.stderr.read()) == (
        7,
        "gpuwhy: there is no account, since signal 9 ended its watcher\n",
    )


@pytest.fixture
def bash(cleanup):
    """An interactive bash. Calling it sends keys, and waits until the screen shows an answer."""
    ours, theirs = pty.openpty()
    keyboard = cleanup.enter_context(open(ours, "r+b", buffering=0))  # noqa: SIM115
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = ["setsid", "--ctty", "bash", "--norc", "--noediting", "+o", "history", "-i"]
    shell = cleanup.enter_context(subprocess.Popen(command, **streams))
    cleanup.callback(shell.send_signal, signal.SIGHUP)
    os.close(theirs)
    screen = bytearray()

    def shows(text):
        screen.extend(os.read(ours, 4096) if select.select([ours], [], [], 0)[0] else b"")
        assert text.encode() in screen, screen.decode()
        return screen.decode()

    def types(keys, answer):
        keyboard.write(keys.replace("RUN", shlex.join(RUN)).encode())
        return eventually(lambda: shows(answer))

    return types


def test_under_bash_a_job_below_timeout_reads_the_terminal_after_ctrl_z_and_ends_on_ctrl_c(bash):
    job = "timeout 600 sh -c 'echo $((6 * 7)); while read word; do echo got $word; done'"
    bash(f"RUN -- {job} | tee /dev/null\n", "42\r")
    bash("one\n", "got one")
    bash("\x1a", "Stopped")
    bash("fg\ntwo\n", "got two")
    bash("\x03", "Job pid-")
    bash("echo status $?\n", "status 130")


def test_a_pager_keeps_the_terminal(bash):
    pager = "sh -c 'read line; stty -echo </dev/tty; read key </dev/tty; echo got $line $key'"
    bash(f"RUN -- echo text | {pager}\n", "Job pid-")
    assert "Stopped" not in bash("q\n", "got text q")


def test_ctrl_c_while_the_account_is_written_ends_a_loop(bash):
    """The job stops the watcher, the wrapper's fifth child, so that the account is late for certain."""
    job = "round=$0; until [ $# = 5 ]; do sleep 0.05; set -- $(cat /proc/$PPID/task/$PPID/children); done"
    job += "; kill -STOP $5; echo pids $5 $PPID round $round ends"
    screen = bash(f"for i in 1 2; do RUN -- sh -c '{job}' $i; done\n", " ends\r")
    watcher, wrapper = map(int, re.search(r"pids (\d+) (\d+)", screen).groups())
    eventually(lambda: children_of(wrapper) == [watcher])
    bash("\x03", "^C")
    os.kill(watcher, signal.SIGCONT)
    assert "round 2" not in bash("echo status $?\n", "status 130")


def test_the_two_hangups_of_a_closed_terminal_reach_the_job_as_one(listening):
    """The kernel sends one to the job's group, and the shell one to the wrapper's. The wrapper is held meanwhile."""
    wrapper, job = listening
    held = [pid for pid in children_of(wrapper.pid) if b"gpuwhy\0run" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    for pid in (*held, wrapper.pid):
        os.kill(pid, signal.SIGSTOP)
    os.killpg(job, signal.SIGHUP)
    assert wrapper.stdout.readline() == "SIGHUP\n"
    subprocess.run(["kill", "-HUP", "--", f"-{wrapper.pid}"], check=True)
    for pid in (wrapper.pid, *held):
        os.kill(pid, signal.SIGCONT)
    wrapper.terminate()
    assert (wrapper.stdout.read(), wrapper.wait()) == ("", 7)


@pytest.mark.parametrize(
    "surroundings", ["exec 200>lock; ulimit -n 128", "mkdir gone; cd gone; rmdir ../gone"], ids=["descriptor", "folder"]
)
def test_a_bash_script_without_a_first_line_runs_in_odd_surroundings(tmp_path, surroundings):
    (tmp_path / "job").write_text("words=(started finished); echo ${words[0]}; sleep 0.3; echo ${words[1]}\n")
    (tmp_path / "job").chmod(0o755)
    command = ["bash", "-c", f'{surroundings}; SHELL=$BASH "$@"', "-", *RUN, tmp_path / "job"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"started\nfinished\n"), result.stderr


def test_the_jobs_own_modules_do_not_replace_gpuwhys(tmp_path):
    for name in ("yaml", "pydantic", "argparse", "json", "random", "pynvml"):
        (tmp_path / f"{name}.py").write_text("print('the module of the job')")
    (tmp_path / "gpuwhy.yml").write_text("gpus: {role: training}")
    command = [
        Path(sys.executable).with_name("gpuwhy"),
        "run",
        "--config.file=gpuwhy.yml",
        sys.executable,
        "-m",
        "yaml",
    ]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr[:9]) == (0, b"the module of the job\n", b"\nJob pid-")


def test_as_process_1_it_reaps_orphans_and_ignores_their_signals():
    need_root("a PID namespace")
    # The second kill stands for `docker stop`. It is passed on after the first would have been.
    orphan = "until [ $(ps -o ppid= $$) = 1 ]; do sleep 0.05; done; kill -USR1 1; echo $$"
    job = f"trap 'exit 5' TERM; pid=$(sh -c '{orphan}' &); while [ -e /proc/$pid ]; do sleep 0.05; done; (kill 1); "
    job += "while :; do sleep 0.05; done"
    command = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *RUN, "sh", "-c", job]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 5


def test_a_missing_program_has_the_shells_status_and_changes_no_file(tmp_path):
    (tmp_path / "a.json").write_text('{"looked_in": "", "jobs": [{"held_seconds": 1}]}')
    result = subprocess.run(
        [*RUN, "--record=a.gpuwhy", "--report=a.json", "--", "./none"], capture_output=True, cwd=tmp_path
    )
    assert (result.returncode, result.stderr) == (127, b"gpuwhy: cannot run ./none: No such file or directory\n")
    assert list(tmp_path.iterdir()) == [tmp_path / "a.json"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--"], "there is no command"),
        (["--report=a.pdf", "true"], "end its name in"),
        (["--report=/none/a.md", "true"], "cannot write"),
    ],
)
def test_a_bad_flag_is_refused_before_the_job_starts(words, message):
    result = subprocess.run([*RUN, *words], capture_output=True, text=True)
    assert (result.returncode, message in result.stderr) == (2, True)


def test_it_counts_its_own_ranks_beside_an_exporter_and_reports_reach_both(make_gpus, serve, cleanup, tmp_path):
    gpus, socket = make_gpus(*gpu_job.gpus_for(tmp_path, 3, H100)), f"@gpuwhy-test-{os.getpid()}-run"
    job, environment = (
        f"{sys.executable} {gpu_job.__file__} {tmp_path} 600 0.3",
        gpus.environment | {"GPUWHY_SOCKET": socket},
    )
    exporter = serve(f"--client.socket={socket}", gpus=gpus)
    # The second rank's parent ends at once, as a daemon's does.
    ranks = f"LOCAL_RANK=0 {job} & (LOCAL_RANK=1 {job} &); wait"
    command = (*RUN, "--window=5s", f"--report={tmp_path}/a.json", f"--record={tmp_path}/a.gpuwhy", "sh", "-c", ranks)
    # The stranger is the wrapper's child, and in its process group, but the command did not start it.
    command = ("sh", "-c", f'LOCAL_RANK=2 {job} & exec "$@"', "sh", *command)
    wrapper = Process(command, tmp_path / "run.log", environment, process_group=0)
    try:
        exporter.scrape_when(lambda scrape: all((scrape.get("training_steps_total", gpu=n) or 0) > 48 for n in (0, 1)))
    finally:
        os.killpg(wrapper.popen.pid, signal.SIGTERM)
    assert wrapper.popen.wait() == -signal.SIGTERM
    (account,) = json.loads((tmp_path / "a.json").read_text())["jobs"]
    assert (sorted(each["gpu"] for each in account["devices"]), account["reporters"]) == ([0, 1], 2)
    assert (account["counts"]["tokens"] > 0, account["mfu_method"], bool(account["findings"])) == (
        True,
        "reported",
        True,
    )
    assert "with 2 GPUs" in wrapper.log
    assert main(["compare", str(tmp_path / "a.gpuwhy"), str(tmp_path / "a.json")]) == 0


def test_the_account_goes_to_the_terminal_if_its_pipe_has_gone(cleanup):
    (ours, theirs), (gone, pipe) = pty.openpty(), os.pipe()
    os.close(gone)
    for each in (ours, theirs, pipe):
        cleanup.callback(os.close, each)
    subprocess.run(["setsid", "--ctty", "--wait", *RUN, "true"], stdin=theirs, stdout=pipe, stderr=pipe, check=True)
    assert select.select([ours], [], [], 30)[0]
    assert b"Job pid-" in os.read(ours, 4096)
