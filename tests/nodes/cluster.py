"""Four nodes in network namespaces, with made-up GPUs, and the faults that can be done to them.

The lab's own namespace has the bridge, and no way out of the machine. All nodes share its CPUs and its pids.
"""

import os
import signal
import struct
import time
from pathlib import Path

import psutil

from tests.lab.cgroups import JobCgroup
from tests.nodes.scenario import NODES
from tests.nvml_double import A100, H100, NvmlDouble
from tests.planted.trial import LEDGER, RING_BYTES, Ledger
from tests.support import kernel
from tests.support.tools import find

# Both kinds of GPU follow the same ranks, so that one run gives the readings of both.
KINDS = {"H100": H100 | {"throttle_reasons": 0}, "A100": A100 | {"throttle_reasons": 0}}
PORTS = {"H100": 19473, "A100": 19474}
AFTER_THE_RING = struct.Struct("2d")


def address(node):
    return f"10.98.0.{10 + node}"


def connect_nodes(folder):
    os.makedirs("/run/netns", exist_ok=True)
    kernel.run("mount", "-t", "tmpfs", "tmpfs", "/run/netns")
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{address(n)} n{n}\n" for n in range(NODES)))
    kernel.run("mount", "--bind", folder / "hosts", "/etc/hosts")
    commands = ["link add switch up type bridge", "address add 10.98.0.1/24 dev switch"]
    for node in range(NODES):
        commands += [
            f"netns add n{node}",
            f"link add to{node} up master switch type veth peer name link0 netns n{node}",
            f"-n n{node} address add {address(node)}/24 dev link0",
            *(f"-n n{node} link set {link} up" for link in ("lo", "link0")),
        ]
    for command in commands:
        kernel.run("ip", *command.split())


def on_node(node):
    """The words before a command."""
    named = ("unshare", "--uts", "sh", "-c", f'hostname n{node} && exec "$@"', "sh")
    return (find("nsenter"), f"--net=/run/netns/n{node}", *named)


class Cluster:
    def __init__(self, stack, folder, library, scenario):
        self._stack, self._folder, self._gpus = stack, folder, scenario.gpus
        self.places = [(node, gpu) for node in range(NODES) for gpu in range(scenario.gpus)]
        self._pids, self.dead = {}, set()
        for place in self.places:
            self.file("busy", *place).write_bytes(bytes(RING_BYTES + LEDGER.size))
            self.file("waits", *place).write_bytes(bytes(RING_BYTES + AFTER_THE_RING.size))
        (folder / "no-waits").write_bytes(bytes(RING_BYTES))

        def values(kind, node, gpu):
            waits = self.file("waits", node, gpu) if scenario.spins else folder / "no-waits"
            files = {"busy_file": self.file("busy", node, gpu), "wait_file": waits}
            return (
                KINDS[kind]
                | files
                | {"utilization": 100, "pids": "", "memory_used": 0, "uuid": f"GPU-made-up-{node}-{gpu}"}
            )

        self.drivers = {
            (kind, node): NvmlDouble(
                library, folder / f"{kind}-{node}.state", *(values(kind, node, gpu) for gpu in range(scenario.gpus))
            )
            for kind in KINDS
            for node in range(NODES)
        }

    def file(self, name, node, gpu):
        return self._folder / f"{name}-{node}-{gpu}"

    def list_the_ranks(self):
        """Has the drivers list each rank that has launched a kernel and still lives. Gives whether all have come."""
        for place in self.places:
            pid = Ledger.read(self.file("busy", *place)).pid
            if pid and self._pids.setdefault(place, 0) == 0:
                self._pids[place] = pid
                self._set(place, pids=pid, memory_used=H100["memory_used"])
        return len(self._pids) == len(self.places)

    def unlist(self, places):
        for place in places:
            self._set(place, pids="", utilization=0, memory_used=0)

    def work_seconds(self):
        """What each living rank has done so far, in seconds of a GPU at its full speed."""
        living = (each for each in self.places if each not in self.dead)
        return {it: AFTER_THE_RING.unpack_from(self.file("waits", *it).read_bytes(), RING_BYTES)[1] for it in living}

    def place_of(self, rank):
        """A rendezvous numbers the nodes itself."""
        for place, pid in self._pids.items():
            variables = psutil.Process(pid).environ()
            if int(variables.get("RANK", variables.get("SLURM_PROCID"))) == rank:
                return *place, pid
        raise LookupError(rank)

    def end_the_ranks(self):
        for place, pid in self._pids.items():
            if place not in self.dead and Path(f"/proc/{pid}").exists():
                os.kill(pid, signal.SIGKILL)
        self.unlist(self.places)

    def _set(self, place, **values):
        for kind in KINDS:
            self.drivers[kind, place[0]].set(place[1], **values)

    def _drop(self, node, which):
        chains = (
            f"chain {hook} {{ type filter hook {hook} priority 0; {which} drop; }}" for hook in ("input", "output")
        )
        kernel.run(*on_node(node), find("nft"), f"table ip lab {{ {'; '.join(chains)}; }}")
        self._stack.callback(kernel.run, *on_node(node), find("nft"), "flush ruleset")

    def heat(self, rank, share_of_its_clock):
        *place, _ = self.place_of(rank)
        with self.file("waits", *place).open("r+b") as file:
            file.seek(RING_BYTES)
            file.write(struct.pack("d", 1 / share_of_its_clock - 1))
        for kind, rated in (("H100", 1830), ("A100", 1410)):
            slow = {"sm_clock": round(rated * share_of_its_clock), "throttle_reasons": 0x20, "temperature": 88}
            self.drivers[kind, place[0]].set(place[1], **slow)

    def slow_links(self, megabits, nodes=range(NODES)):
        """What these nodes send is held to this rate, without any loss."""
        for node in nodes:
            shaping = ("tbf", "rate", f"{megabits}mbit", "burst", "70kb", "latency", "2s")
            kernel.run(*on_node(node), find("tc"), "qdisc", "add", "dev", "link0", "root", *shaping)
            self._stack.callback(kernel.run, *on_node(node), find("tc"), "qdisc", "del", "dev", "link0", "root")

    def cpu_quota(self, rank, cores):
        """It holds for the rank and its workers together."""
        cgroup, process = JobCgroup(f"gpuwhy-nodes-{os.getpid()}", self._stack, ("cpu",)), self.place_of(rank)[2]
        for each in (psutil.Process(process), *psutil.Process(process).children(recursive=True)):
            cgroup.join(each.pid)
        cgroup.set_quota(cores)

    def stop(self, rank):
        os.kill(self.place_of(rank)[2], signal.SIGSTOP)

    def cut_off(self, node):
        """No rank's packet reaches or leaves the node. Its exporters are still scraped."""
        self._drop(node, "ip saddr != 10.98.0.1 ip daddr != { 10.98.0.1, 127.0.0.1 }")

    def kill(self, rank):
        """As over InfiniBand, the others get no word of it. The launcher ends the node's other ranks."""
        node, _, pid = self.place_of(rank)
        self.cut_off(node)
        os.kill(pid, signal.SIGKILL)
        self.dead = {each for each in self.places if each[0] == node}
        time.sleep(0.2)
        self.unlist(self.dead)

    def stop_scraping(self, node):
        self._drop(node, f"tcp dport {{ {', '.join(map(str, PORTS.values()))} }}")
