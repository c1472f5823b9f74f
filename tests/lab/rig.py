"""The real faults. Whatever is made here goes onto an exit stack, and so is removed even on failure."""

import contextlib
import json
import os
import signal
import struct
import sys
import time
from pathlib import Path

from tests.lab.cgroups import JobCgroup
from tests.support import kernel
from tests.support.processes import Process, eventually
from tests.support.tools import find

HERE = Path(__file__).parent
SERVER = ["10.99.0.2", 7001]
MIB = 2**20
# Every fault ends by itself after this, should the lab be killed.
LONGEST = 120
# The scenarios are sized for two cores, whatever the machine has.
CORES = sorted(os.sched_getaffinity(0))[:2]


@contextlib.contextmanager
def data_disk(folder):
    """A file system of its own, with one file of 256 MiB and 4,096 small ones."""
    with kernel.loop_device(folder / "disk.img", 1024) as device:
        kernel.run("mkfs.ext4", "-q", "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0", device)
        (folder / "data").mkdir()
        kernel.run("mount", "-o", "noatime", device, folder / "data")
        try:
            (folder / "data/small").mkdir()
            for number in range(4096):
                (folder / f"data/small/{number}").write_bytes(os.urandom(4096))
            for name in ("big", "neighbour"):
                kernel.run("dd", "if=/dev/urandom", f"of={folder}/data/{name}", "bs=1M", "count=256", "oflag=direct")
            kernel.run("sync", "--file-system", folder / "data")
            yield device
        finally:
            eventually(lambda: kernel.run("umount", folder / "data") == "")


class Group(Process):
    """With its descendants."""

    def __init__(self, command, log_file, environment=None, first=lambda: None):
        def prepare():
            os.sched_setaffinity(0, CORES)
            first()

        super().__init__(command, log_file, environment, process_group=0, preexec_fn=prepare)

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Rig:
    """One job and what can be done to it. A scenario names these methods."""

    def __init__(self, stack, folder, device, python, name):
        self._stack, self._folder, self._device, self._python, self._name = stack, folder, device, python, name
        self.busy_file = folder / f"{name}.busy"
        self.work_file = folder / f"{name}.busy.work"
        self._namespaces = None
        self._cgroup = None
        self._job = None

    def start(self, settings, after_onset, environment):
        everything = settings | after_onset
        self._cgroup = JobCgroup(f"gpuwhy-lab-{os.getpid()}-{self._name}", self._stack)
        if everything.get("server"):
            self._namespaces = self._stack.enter_context(kernel.linked_namespaces(mtu=9000))
            command = (*kernel.inside(self._namespaces[1]), sys.executable, HERE / "data_server.py", *SERVER)
            server = self._run(*command)
            eventually(lambda: "listening" in server.log)
        if everything.get("read") in ("fuse", "buffered_fuse"):
            self._mount_fuse(everything["read"])
        if everything.get("anonymous_mib"):
            self.swap_file()
        if everything.get("read"):
            self._forget_the_data()
        for file in (self.busy_file, self.work_file):
            file.unlink(missing_ok=True)
        if (rank := settings.get("rank")) is not None:
            # What a launcher sets. The ranks meet through a file, so nothing listens beyond loopback.
            environment = environment | {"RANK": str(rank), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
            environment |= {"GLOO_SOCKET_IFNAME": "lo"}
            self._stack.callback((self._folder / "ranks").unlink, missing_ok=True)
        settings = settings | ({"server": SERVER} if everything.get("server") else {})
        arguments = {"busy_file": str(self.busy_file), "folder": str(self._folder)}
        arguments |= {"settings": settings, "after_onset": after_onset}
        enter = (find("nsenter"), f"--net=/run/netns/{self._namespaces[0]}") if self._namespaces else ()
        command = (*enter, self._python, HERE / "job.py", json.dumps(arguments))
        self._job = self._stack.enter_context(Group(command, self._log("job"), environment, self._cgroup.join))
        return self._job.popen.pid

    def wait_until_running(self):
        eventually(lambda: "running" in self._job.log or self._job.popen.poll() is not None)
        assert self._job.popen.poll() is None, self._job.log

    def signal(self, number):
        self._job.popen.send_signal(number)

    def onset(self, faults):
        self.signal(signal.SIGUSR1)
        for name, value in faults.items():
            getattr(self, name)(value)

    def true_duty(self, seconds):
        now = time.monotonic()
        steps = struct.iter_unpack("dd", self.work_file.read_bytes())
        return sum(max(min(end, now) - max(start, now - seconds), 0) for start, end in steps) / seconds

    def quota(self, cores):
        self._cgroup.set_quota(cores)

    def shares(self, shares):
        self._cgroup.set_shares(shares)

    def freeze(self, _):
        self._cgroup.set_frozen(True)
        self._stack.callback(self._cgroup.set_frozen, False)

    def one_core(self, _):
        for tid in self._cgroup.thread_ids():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(tid, CORES[:1])

    def hogs(self, count):
        """On all of the machine's cores, or the job would be confined rather than crowded out."""
        count = count * os.cpu_count() // 2
        everywhere = ("--taskset", f"0-{os.cpu_count() - 1}")
        self._run(find("stress-ng"), "--cpu", count, "--cpu-method", "int64", "--timeout", LONGEST, *everywhere)

    def read_mib_per_second(self, limit):
        self._cgroup.set_io_limit(self._device, "read", "bps", limit * MIB)

    def reads_per_second(self, limit):
        self._cgroup.set_io_limit(self._device, "read", "iops", limit)

    def write_mib_per_second(self, limit):
        self._cgroup.set_io_limit(self._device, "write", "bps", limit * MIB)

    def disk_neighbour(self, depth):
        job = (
            "--name=neighbour",
            f"--filename={self._folder}/data/neighbour",
            "--rw=randread",
            "--bs=1M",
            "--direct=1",
        )
        queue = (
            ("--ioengine=libaio", f"--iodepth={depth}", "--numjobs=2")
            if depth
            else ("--ioengine=psync", "--numjobs=16")
        )
        self._run(find("fio"), *job, *queue, "--thread", "--time_based", f"--runtime={LONGEST}")

    def squeeze_memory(self, mebibytes):
        """Sets the job's limit this far below what it uses."""
        self.memory_limit(self._cgroup.memory_mebibytes() - mebibytes)

    def memory_limit(self, mebibytes):
        """Unlike its use, what a job needs does not depend on who was charged for PyTorch's files."""
        # The kernel refuses a limit that it cannot reclaim down to at once.
        eventually(lambda: self._cgroup.set_memory_limit(mebibytes) or True, timeout=5)

    def stale_swap(self, mebibytes):
        self.swap_file()
        code = f"import mmap,os,time; m=mmap.mmap(-1,{mebibytes * MIB},mmap.MAP_PRIVATE); m.write(os.urandom(len(m)))"
        self._run(sys.executable, "-c", f"{code}; m.madvise(21); time.sleep({LONGEST})")

    def loss_per_thousand(self, count):
        kernel.drop_packets(self._namespaces[0], count)

    def megabits(self, rate):
        shaping = ("root", "tbf", "rate", f"{rate}mbit", "burst", "256k", "latency", "100ms")
        kernel.run("tc", "-n", self._namespaces[1], "qdisc", "replace", "dev", "link0", *shaping)

    def fuse_delay_ms(self, milliseconds):
        (self._folder / "fuse-delay").write_text(str(milliseconds))

    def swap_file(self):
        file = self._folder / "swap"
        if file.exists():
            return
        self._stack.callback(file.unlink)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as opened:
            os.posix_fallocate(opened.fileno(), 0, 768 * MIB)
        kernel.run("mkswap", file)
        kernel.run("swapon", file)
        self._stack.callback(kernel.run, "swapoff", file)

    def _forget_the_data(self):
        """So that each job is charged for its own page cache, and reaches the disk from its first read."""
        for path in (self._folder / "data/big", *(self._folder / "data/small").iterdir()):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _mount_fuse(self, mode):
        mountpoint = self._folder / "remote"
        mountpoint.mkdir(exist_ok=True)
        self.fuse_delay_ms(0)
        self._run(self._python, HERE / "slow_fuse.py", mountpoint, self._folder / "fuse-delay", mode)
        eventually(lambda: (mountpoint / "big").exists())
        self._stack.callback(kernel.run, "umount", "--lazy", mountpoint)

    def _log(self, what):
        return self._folder / f"{self._name}-{what}.log"

    def _run(self, *command):
        return self._stack.enter_context(Group(command, self._log(time.monotonic_ns())))
