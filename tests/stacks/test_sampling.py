"""The real py-spy on real processes, and stand-ins for a py-spy that misbehaves."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gpuwhy.sampling import stack_watcher
from gpuwhy.sampling.stack_watcher import find_py_spy
from gpuwhy.sources.host_reader import Roots
from tests.support.confined import as_user
from tests.support.processes import Process, children_of, eventually, is_running
from tests.support.tools import need_root, tool

SLEEPS = """
    import time
    def train():
        print("ready", flush=True)
        for step in range(10**6):
            time.sleep(0.1)
    train()
"""
USER = 61234


def own_lines(burst):
    return {(each.name, each.line, each.source, each.loops) for each in burst.frames if not each.library}


@pytest.fixture
def py_spy_that(tmp_path, monkeypatch):
    """It runs the code for this one process, and is the real py-spy for any other."""

    def install(pid, code):
        script = tmp_path / "py-spy"
        script.write_text(
            f"#!{sys.executable}\nimport os, sys, time\nif '--pid={pid}' in sys.argv:\n"
            f"    open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))\n    {code}\n"
            f"os.execv({find_py_spy()!r}, sys.argv)"
        )
        script.chmod(0o755)
        monkeypatch.setattr(stack_watcher, "find_py_spy", lambda: str(script))
        return lambda: int((tmp_path / "pid").read_text())

    return install


def spies_of(pid):
    def words(each):
        try:
            return (each / "cmdline").read_bytes().decode(errors="replace").split("\0")
        except OSError:
            return []

    return {each: words(each) for each in Path("/proc").glob("[0-9]*") if f"--pid={pid}" in words(each)}


def test_another_users_job_is_sampled_as_that_user_and_never_paused(start_job, sample, tmp_path):
    job, seen = start_job(SLEEPS, as_user(USER, visible=[tmp_path])), {}

    def look():
        for folder, words in eventually(lambda: spies_of(job.pid)).items():
            seen.update(uid=folder.stat().st_uid, words=words, environment=(folder / "environ").read_bytes())

    (burst,) = sample(job.pid, meanwhile=look)
    assert ("train", 6, "time.sleep(0.1)", (5,)) in own_lines(burst)
    assert {tuple(burst.frames[index].name for index in stack) for _, stack in burst.threads[0].stacks} >= {
        ("<module>", "train")
    }
    assert (seen["uid"], seen["environment"]) == (USER, b"")
    assert {"--nonblocking", "--idle", "--full-filenames"} <= set(seen["words"])
    assert not {"--locals", "--native", "--subprocesses"} & set(seen["words"])


def test_a_job_in_a_container_has_its_own_files_and_the_hosts_thread_ids(start_job, sample, tmp_path):
    need_root("namespaces")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/train.py").write_text("the host's file\n" * 9)
    inside = f'mount -t tmpfs tmpfs {tmp_path}/app && cp "$1" {tmp_path}/app && exec "$0" {tmp_path}/app/train.py'
    namespaces = (tool("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc")
    (pid,) = children_of(start_job(SLEEPS, (*namespaces, "sh", "-c", inside)).pid)
    (burst,) = sample(pid)
    assert ("train", 6, "time.sleep(0.1)", (5,)) in own_lines(burst)
    assert [(each.tid, each.is_first) for each in burst.threads] == [(pid, True)]


def test_a_job_that_is_not_python_or_that_ends(start_job, sample, cleanup):
    native = cleanup.enter_context(subprocess.Popen([shutil.which("sleep"), "600"]))
    cleanup.callback(native.kill)
    job = start_job(SLEEPS)
    bursts = sample(
        native.pid, job.pid, 2**22 + 1, meanwhile=lambda: eventually(lambda: spies_of(job.pid)) and job.kill()
    )
    assert [(each.trouble, each.threads) for each in bursts] == [("not_python", ()), ("ended", ()), ("ended", ())]


def test_without_py_spy(start_job, sample, monkeypatch, tmp_path):
    job = start_job(SLEEPS)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    assert sample(job.pid)[0].trouble == "no_py_spy"


def test_a_pid_from_another_namespace_is_not_taken_for_this_ones(start_job, sample, tmp_path):
    job = start_job(SLEEPS)
    (tmp_path / str(job.pid)).mkdir()
    shutil.copy("/proc/1/stat", tmp_path / f"{job.pid}/stat")
    assert sample(job.pid, roots=Roots(procfs=str(tmp_path)))[0].trouble == "other_namespace"


@pytest.mark.parametrize(
    ("code", "trouble"),
    [
        ("sys.exit('Error: Unsupported version of Python: 3.99.0')", "unknown_python"),
        ("time.sleep(600)", "failed"),
        ("hoard = [bytearray(2**26) for _ in range(8)]", "failed"),
        ("open(sys.argv[-1].partition('=')[2], 'wb').write(bytes(2**26))", "failed"),
        ("open(sys.argv[-1].partition('=')[2], 'w').write('{\"shared\": 1}'); sys.exit()", "failed"),
    ],
    ids=["an unknown Python", "hangs", "grows", "floods", "writes junk"],
)
def test_a_py_spy_that_misbehaves_is_ended_and_costs_only_that_jobs_code(start_job, sample, py_spy_that, code, trouble):
    bad, good = start_job(SLEEPS, name="bad.py"), start_job(SLEEPS, name="good.py")
    its_pid = py_spy_that(bad.pid, code)
    lost, kept = sample(bad.pid, good.pid)
    assert (lost.trouble, kept.trouble, len(own_lines(kept)) >= 2) == (trouble, None, True)
    eventually(lambda: not is_running(its_pid()))
    assert bad.poll() is None


def test_no_sampler_outlives_a_gpuwhy_that_is_killed(start_job, py_spy_that, cleanup, tmp_path):
    job = start_job(SLEEPS)
    its_pid = py_spy_that(job.pid, "time.sleep(600)")
    code = f"""
from gpuwhy.sampling import stack_watcher as module
module.find_py_spy = lambda: {str(tmp_path / "py-spy")!r}
module.StackWatcher(30, False).start(module.StackTarget(pid={job.pid}), 10, "/proc")
module.time.sleep(600)"""
    parent = cleanup.enter_context(Process((sys.executable, "-c", code), tmp_path / "log"))
    pid = eventually(lambda: (tmp_path / "pid").read_text() and its_pid())
    parent.popen.kill()
    eventually(lambda: not is_running(pid))


def test_a_name_with_any_character_stays_one_bounded_text(start_job, sample):
    job = start_job("""
        import time
        name = "/a;b (c.py:1)\\n\\x1b[2J" + "x" * 5000 + ";\\"`<b>\\u2603.py"
        print("ready", flush=True)
        exec(compile(f"def {'f' * 3000}():\\n time.sleep(600)\\n{'f' * 3000}()", name[-3000:], "exec"))
    """)
    (burst,) = sample(job.pid)
    (frame,) = (each for each in burst.frames if each.function.startswith("f"))
    assert (len(frame.file), frame.file[-11:], len(frame.function), frame.source) == (
        300,
        ';"`<b>\u2603.py'.rjust(11, "x"),
        100,
        None,
    )
