"""A made-up DGX H100 with every file that node_exporter reads too. They are plain files, which cost no driver time."""

import re
from pathlib import Path

from tests.support.host_tree import HostTree
from tests.support.made_up_hardware import nfs_block

CPUS = 224
_TRAFFIC = "port_rcv_data port_xmit_data port_rcv_packets port_xmit_packets port_xmit_wait unicast_rcv_packets"
_QUIET = {
    "counters": """link_downed link_error_recovery symbol_error local_link_integrity_errors VL15_dropped port_rcv_errors
        port_xmit_discards excessive_buffer_overrun_errors port_rcv_remote_physical_errors port_rcv_constraint_errors
        port_xmit_constraint_errors port_rcv_switch_relay_errors multicast_rcv_packets multicast_xmit_packets
        unicast_xmit_packets""",
    "hw_counters": """packet_seq_err out_of_sequence out_of_buffer local_ack_timeout_err implied_nak_seq_err
        duplicate_request rnr_nak_retry_err roce_adp_retrans np_cnp_sent np_ecn_marked_roce_packets rp_cnp_handled
        rp_cnp_ignored req_cqe_error resp_cqe_error rx_read_requests rx_write_requests lifespan""",
}
_NFS_CALLS = "SETATTR LOOKUP ACCESS READLINK CREATE MKDIR SYMLINK REMOVE RMDIR RENAME LINK READDIR FSSTAT COMMIT"


class BigTree(HostTree):
    """`times` multiplies its drives, interfaces and mounts."""

    tick_seconds = 2.5

    def __init__(self, root, times=1):
        self._drives, self._interfaces, self._exports = (range(count * times) for count in (10, 12, 2))
        super().__init__(root)
        files = {f"proc/{name}": Path("/proc", name).read_text().strip() for name in ("meminfo", "net/netstat")}
        for cpu in range(CPUS):
            folder = f"sys/devices/system/cpu/cpu{cpu}"
            files[f"{folder}/cpufreq/scaling_governor"] = "performance"
            files |= {f"{folder}/topology/core_id": cpu % 56, f"{folder}/topology/physical_package_id": cpu // 56 % 2}
            files |= {f"{folder}/thermal_throttle/{each}_throttle_count": 0 for each in ("core", "package")}
        for number in range(12):
            adapter = f"sys/class/infiniband/mlx5_{number}"
            files |= {f"{adapter}/{name}": "made-up" for name in ("board_id", "fw_ver", "hca_type")}
            state = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec", "link_layer": "InfiniBand"}
            state |= {f"{folder}/{name}": 0 for folder, names in _QUIET.items() for name in names.split()}
            files |= {f"{adapter}/ports/1/{name}": value for name, value in state.items()}
        link = {"type": 1, "speed": 100_000, "mtu": 9000, "operstate": "up", "statistics/rx_missed_errors": 0}
        files |= {f"sys/class/net/eth{n}/{name}": value for n in self._interfaces for name, value in link.items()}
        files |= {f"sys/class/nvme/nvme{n}/hwmon1/temp1_input": 40_850 for n in self._drives}
        mounts = [("/dev/md0", "/", "ext4"), *((f"/dev/md{n + 1}", f"/raid{n}", "ext4") for n in range(times))]
        mounts += [(f"server:/data{n}", f"/data{n}", "nfs4") for n in self._exports]
        files["proc/1/mounts"] = "\n".join(f"{' '.join(mount)} rw 0 0" for mount in mounts)
        files["proc/1/mountinfo"] = "\n".join(
            f"{30 + n} 1 0:{40 + n} / {point} rw - {kind} {source} rw" for n, (source, point, kind) in enumerate(mounts)
        )
        self.write_all(files)
        for _, point, _ in mounts:
            (root / f"rootfs{point}").mkdir(exist_ok=True)
        for link, target in (("proc/self", "1"), ("sys/fs", "/sys/fs"), ("sys/dev", "/sys/dev"), ("proc/2", "/proc/2")):
            (root / link).symlink_to(target)

    def add_real_process(self, pid):
        (self.root / f"proc/{pid}").symlink_to(f"/proc/{pid}")

    def advance_to(self, seconds):
        def at(rate):
            return round(rate * (10**6 + seconds))

        def cpu(name, cores):
            return f"cpu{name} {at(30 * cores)} 0 {at(5 * cores)} {at(65 * cores)} 0 0 0 0 0 0"

        if not seconds:
            super().advance_to(0)
        calls = "".join(f"\t{name:>12}: 9 9 0 9 9 1 1 9 0\n" for name in _NFS_CALLS.split())
        exports = "".join(
            nfs_block(f"server:/data{n}", f"/data{n}", round(seconds)) + calls + "\n" for n in self._exports
        )
        exports = exports.replace("\tbytes:", f"\tevents:\t{'9 ' * 27}\n\tbytes:")
        traffic = f"{at(1e8)} {at(2e4)} 0 0 0 0 0 0 " * 2
        interfaces = "Inter-|\n face |\n" + "\n".join(f"eth{n}: {traffic}" for n in self._interfaces)
        files = {
            "proc/stat": "\n".join((cpu(" ", CPUS), *(cpu(n, 1) for n in range(CPUS)))),
            "proc/vmstat": Path("/proc/vmstat").read_text().strip(),
            "proc/diskstats": "\n".join(f"259 {n} nvme{n}n1" + f" {at(900)}" * 17 for n in self._drives),
            "proc/1/mountstats": re.sub(r"(\txprt:.*\n)+", r"\1", exports),
            **{f"proc/{own}net/dev": interfaces for own in ("", "1/")},
            **{f"proc/{own}net/snmp": Path("/proc/net/snmp").read_text().strip() for own in ("", "1/")},
        }
        ports = (f"sys/class/infiniband/mlx5_{n}/ports/1/counters" for n in range(12))
        self.write_all(files | {f"{port}/{name}": at(1e7) for port in ports for name in _TRAFFIC.split()})
