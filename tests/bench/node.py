"""The node that the cost is measured on: the big tree, eight stand-in GPUs, and a real job on each."""

import contextlib
import ctypes
import os
import re
import sys
import time
from pathlib import Path

from tests import nvml_double
from tests.bench.big_tree import BigTree
from tests.lab.rig import Rig, data_disk
from tests.support.processes import Exporter, Process, children_of, eventually, fetch, free_port
from tests.support.tools import tool

LIGHT = {"loader": "threads", "decode_ms": 0.2}
STARVED = {
    "storage_read": (LIGHT | {"read": "direct", "read_kib": 256}, {"read_mib_per_second": 2}),
    "cpu_quota": (LIGHT | {"decode_ms": 8}, {"quota": 0.05}),
    "network": (LIGHT | {"server": True, "fetch_kib": 64, "server_think_ms": 400}, {}),
    "application": (LIGHT | {"main_sleep_ms": 80}, {}),
}
# What gpuwhy covers, but for governors and links, where node_exporter's cost would flatter gpuwhy.
_COLLECTORS = "cpu loadavg pressure meminfo vmstat diskstats filesystem mountstats netdev netstat infiniband"
# Left to itself, it opens a socket toward another address to learn its own.
_NVITOP = "import nvitop_exporter.cli as cli; cli.get_ip_address = lambda: '127.0.0.1'; cli.main()"


def starved_jobs(threads):
    return [(settings | {"sleeping_threads": threads // 8 - 3}, faults) for settings, faults in STARVED.values()] * 2


class Node:
    def __init__(self, stack, folder, jobs, times=1, starved=True, later=()):
        """`jobs` are the settings and faults for each GPU. `times` multiplies devices, mounts and processes.

        Only starved GPUs follow their job's steps, since reading those would count as the exporters' own cost.
        `later` are settings and faults that begin with `onset`.
        """
        self._stack, self._folder, self._later = stack, folder, later
        self.tree = stack.enter_context(BigTree(folder / "host", times))
        device = stack.enter_context(data_disk(folder))
        rigs = self.rigs = [Rig(stack, folder, device, sys.executable, f"job{index}") for index in range(len(jobs))]
        made_up = nvml_double.HGX_H100 | {"utilization": 97, "pids": ""}
        self.gpus = nvml_double.NvmlDouble(
            nvml_double.build(folder),
            folder / "state",
            *(made_up | ({"busy_file": rig.busy_file} if starved else {}) for rig in rigs),
        )
        self.gpus.set_driver(real_times=1)
        for index, (rig, (settings, faults)) in enumerate(zip(rigs, jobs, strict=True)):
            pids = [rig.start({"spin": False} | settings, later[index][0] if later else {}, self.gpus.environment)]
            rig.wait_until_running()
            if not later:
                rig.onset(faults)
            pids += [self._run("sleep", 3600).popen.pid for _ in range(times - 1)]
            self.gpus.set(index, pids=" ".join(map(str, pids)))
            for pid in pids:
                self.tree.add_real_process(pid)

    def onset(self):
        for rig, (_, faults) in zip(self.rigs, self._later, strict=True):
            rig.onset(faults)

    def _run(self, *command):
        log = self._folder / f"{time.monotonic_ns()}.log"
        return self._stack.enter_context(Process(command, log, self.gpus.environment))

    def gpuwhy(self, *flags, **variables):
        log, flags = self._folder / f"{time.monotonic_ns()}.log", (*self.tree.flags, "--window=30s", *flags)
        return self._stack.enter_context(Exporter(log, *flags, environment=self.gpus.environment | variables))

    def node_exporter(self):
        address = f"127.0.0.1:{free_port()}"
        flags = [f"--collector.{name}" for name in ("disable-defaults", *_COLLECTORS.split())]
        flags += [*self.tree.flags, "--no-collector.netdev.netlink", f"--web.listen-address={address}"]
        peer = self._answering(self._run(tool("prometheus-node-exporter", "node_exporter"), *flags), address)
        failed = re.findall(r'success\{collector="(\w+)"\} 0', fetch(f"http://{address}/metrics")[2].decode())
        assert not failed, peer.log
        return peer

    def nvitop(self, python):
        port = free_port()
        command = (python, "-c", _NVITOP, "--bind-address=127.0.0.1", f"--port={port}", "--hostname=bench")
        peer = self._answering(self._run(*command), f"127.0.0.1:{port}")
        eventually(lambda: b"process_cpu_percent_Percentage{devicename" in fetch(f"http://{peer.address}/metrics")[2])
        return peer

    @staticmethod
    def _answering(process, address):
        process.address = address
        eventually(lambda: fetch(f"http://{address}/metrics")[0] == 200)
        return process


def _family(process):
    return (process.popen.pid, *children_of(process.popen.pid))


def cpu_seconds(process):
    """From the kernel's clock for each process, which counts ended threads too, and its count for ended children."""
    ended = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    total = sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")
    for pid in _family(process):
        clock = ctypes.c_int()
        with contextlib.suppress(OSError):  # A child that samples stacks may just have ended.
            if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
                total += time.clock_gettime(clock.value)
    return total


def pss_mebibytes(process):
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in _family(process))
    return sum(int(re.search(r"Pss:\s+(\d+)", each)[1]) for each in rollups) / 1024


def send(process, signal_number):
    for pid in _family(process):
        os.kill(pid, signal_number)
