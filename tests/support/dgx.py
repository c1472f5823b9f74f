"""A made-up DGX: 8 GPUs with a pod each, 12 RDMA ports and interfaces, 10 drives and two NFS exports."""

import itertools
import shutil

from gpuwhy.sources.rdma import counters
from tests.nvml_double import HGX_H100
from tests.support.host_tree import ROCE_PORT
from tests.support.made_up_hardware import add_everything, add_process, nfs_block

GPUS = tuple(HGX_H100 | {"pids": 70 + index} for index in range(8))


def add_dgx(tree):
    add_everything(tree, 70)
    shutil.rmtree(tree.root / "sys/class/drm")
    shutil.rmtree(tree.root / "sys/bus/pci")
    cgroup = (tree.root / "proc/70/cgroup").read_text()
    for pid in range(71, 78):
        add_process(tree, pid, cgroup)
    mlx5 = (*counters.LOSS[:8], *counters.CONGESTION[:3], *counters.GAVE_UP[:2])
    tree.write_all({f"{ROCE_PORT}/{file}": 0 for file in mlx5})
    for number in range(2, 12):
        shutil.copytree(tree.root / "sys/class/infiniband/mlx5_1", tree.root / f"sys/class/infiniband/mlx5_{number}")
    for number in range(1, 12):
        shutil.copytree(tree.root / "sys/class/net/eth0", tree.root / f"sys/class/net/eth{number}")
    for number in range(1, 10):
        shutil.copytree(tree.root / "sys/class/nvme/nvme0", tree.root / f"sys/class/nvme/nvme{number}")

    advance(tree, 1)


def advance(tree, count):
    tree.write("proc/diskstats", "\n".join(f"259 0 nvme{n}n1" + f" {count}" * 17 for n in range(10)))
    tree.write("proc/1/net/dev", "\n".join(f"eth{n}:" + f" {count}" * 16 for n in range(12)))
    tree.write("proc/1/mountstats", "".join(nfs_block(f"server:/{name}", f"/{name}", count) for name in "ab"))


def whole_scrape(tree, exporter):
    """Moves the counters until every rate is there."""
    counts = itertools.count(2)
    wanted = {"gpu_mfu_ratio": 8, "gpu_workload_cpu_seconds_total": 8, "gpu_xid_errors_total": 64}
    wanted |= {"network_packet_loss_ratio": 12, "rdma_loss_events_per_second": 11, "storage_latency_seconds": 26}

    def is_whole(scrape):
        advance(tree, next(counts))
        return all(len(scrape.select(name)) >= least for name, least in wanted.items())

    return exporter.scrape_when(is_whole)
