"""A small made-up /proc and /sys, whose counters a test can move."""

import os
import threading
import time

_SNMP_NAMES = "RtoAlgorithm MaxConn CurrEstab InSegs OutSegs RetransSegs InErrs"
IB_PORT = "sys/class/infiniband/mlx5_0/ports/1"
ROCE_PORT = "sys/class/infiniband/mlx5_1/ports/1"


class HostTree:
    tick_seconds = 0.25

    def __init__(self, root):
        self.root = root
        self.flags = [f"--path.procfs={root}/proc", f"--path.sysfs={root}/sys", f"--path.rootfs={root}/rootfs"]
        (root / "rootfs/data set").mkdir(parents=True)
        self.write_all(FIXED)
        self.advance_to(0)

    def write(self, path, text):
        """Atomically, as the kernel's files appear to a reader."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.root / f"draft-{threading.get_ident()}"
        draft.write_text(f"{text}\n", errors="surrogateescape")
        draft.replace(file)

    def write_all(self, files):
        for path, text in files.items():
            self.write(path, text)

    def block(self, path):
        """A FIFO without a writer blocks its reader in open()."""
        os.mkfifo(self.root / "fifo")
        os.link(self.root / "fifo", self.root / "fifo-link")
        (self.root / "fifo-link").replace(self.root / path)

    def unblock(self, path, text):
        self.write(path, text)
        with open(os.open(self.root / "fifo", os.O_WRONLY | os.O_NONBLOCK), "w") as fifo:
            fifo.write(f"{text}\n")

    def advance_to(self, seconds):
        """Every counter runs at a steady rate, from a start above zero."""

        def at(rate):
            return round(rate * (1000 + seconds))

        def disk(name, latency_ms):
            reads = f"{at(200)} 0 {at(204_800)} {at(200 * latency_ms)}"
            return f"8 0 {name} {reads} {at(50)} 0 {at(2048)} {at(250)} 1 {at(500)} {at(1500)} 0 0 0 0 0 0"

        self.write_all(
            {
                "proc/stat": f"cpu  {at(80)} 0 {at(20)} {at(70)} {at(30)} 0 0 0 {at(40)} 0\n"
                f"cpu0 {at(70)} 0 {at(10)} {at(20)} 0 0 0 0 {at(40)} 0\n"
                f"cpu2 {at(10)} 0 {at(10)} {at(50)} {at(30)} 0 0 0 0 0\nprocs_running 3\nprocs_blocked 1",
                "proc/vmstat": f"pswpin {at(10)}\npswpout {at(20)}\npgmajfault {at(5)}\npgsteal_kswapd {at(7)}\n"
                f"pgsteal_direct {at(3)}\npgsteal_file {at(10)}\nallocstall_normal 4\nallocstall_movable 5\n"
                "workingset_refault_anon 1\nworkingset_refault_file 2\noom_kill 2",
                "proc/diskstats": "\n".join(
                    (disk("nvme0n1", 2), disk("nvme0n1p1", 2), disk("sda", 8), disk("rbd0", 4))
                ),
                "proc/1/net/dev": "Inter-| Receive | Transmit\n face |bytes packets|bytes packets\n"
                f"    lo: {at(9)} {at(9)} 0 0 0 0 0 0 {at(9)} {at(9)} 0 0 0 0 0 0\n"
                f"  eth0:{at(625e6)} {at(600)} {at(1)} {at(53)} 0 0 0 0 {at(125e6)} {at(395)} 0 {at(1)} 0 0 0 0",
                "sys/class/net/eth0/statistics/rx_missed_errors": at(3),
                "proc/1/net/snmp": f"Tcp: {_SNMP_NAMES}\nTcp: 1 -1 5 {at(600)} {at(396)} {at(4)} 0",
                f"{ROCE_PORT}/hw_counters/np_cnp_sent": at(40),
                f"{ROCE_PORT}/hw_counters/rp_cnp_handled": at(2),
            }
        )
        for resource, share in (("cpu", 0.25), ("memory", 0.01), ("io", 0.5)):
            lines = (f"{line} avg10=0.00 avg60=0.00 avg300=0.00 total={at(share * 1e6)}" for line in ("some", "full"))
            self.write(f"proc/pressure/{resource}", "\n".join(lines))
        for port in (IB_PORT, ROCE_PORT):
            self.write_all(
                {
                    f"{port}/counters/port_rcv_data": at(2.5e9),
                    f"{port}/counters/port_xmit_data": at(1.25e9),
                    f"{port}/counters/port_rcv_packets": at(2e6),
                    f"{port}/counters/port_xmit_packets": at(1e6),
                    f"{port}/counters/port_xmit_wait": at(100),
                    f"{port}/hw_counters/packet_seq_err": at(2),
                    f"{port}/hw_counters/out_of_sequence": at(5),
                }
            )

    def __enter__(self):
        """Lets the counters run in real time."""
        self._stop = threading.Event()
        started = time.monotonic()

        def run():
            while not self._stop.wait(self.tick_seconds):
                self.advance_to(time.monotonic() - started)

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()


def _port(folder, link_layer):
    return {
        f"{folder}/state": "4: ACTIVE",
        f"{folder}/phys_state": "5: LinkUp",
        f"{folder}/rate": "400 Gb/sec (4X NDR)",
        f"{folder}/link_layer": link_layer,
        f"{folder}/counters/link_downed": 1,
        f"{folder}/counters/port_rcv_errors": 0,
        f"{folder}/hw_counters/out_of_buffer": 6,
    }


FIXED = {
    "proc/loadavg": "1.50 0.75 0.25 3/400 999",
    "proc/meminfo": "MemTotal: 1000000 kB\nMemFree: 1 kB\nMemAvailable: 250000 kB\nCached: 200000 kB\n"
    "SwapCached: 7 kB\nShmem: 5000 kB\nDirty: 100 kB\nSwapTotal: 4096 kB\nSwapFree: 3072 kB\nHugePages_Total: 0",
    "proc/1/mountinfo": "20 1 259:1 / / rw,relatime shared:1 - ext4 /dev/nvme0n1p1 rw\n"
    "21 20 0:5 / /proc rw - proc proc rw\n"
    r"22 20 8:0 / /data\040set ro - xfs /dev/sda ro",
    "sys/block/sda/queue/rotational": 1,
    "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": "performance",
    "sys/devices/system/cpu/cpu2/cpufreq/scaling_governor": "schedutil",
    "sys/class/net/eth0/type": 1,
    "sys/class/net/eth0/speed": 10000,
    "sys/class/net/eth0/mtu": 1500,
    "sys/class/net/eth0/operstate": "up",
    f"{ROCE_PORT}/gid_attrs/ndevs/0": "eth0",
    **_port(IB_PORT, "InfiniBand"),
    **_port(ROCE_PORT, "Ethernet"),
}
