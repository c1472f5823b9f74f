"""Collectives, file servers and NUMA placement, on made-up windows."""

from dataclasses import replace

import pytest
from pytest import approx

from gpuwhy.config import Config
from gpuwhy.diagnosis.verdicts import verdicts
from gpuwhy.model.gpu import Gpus
from gpuwhy.model.gpu_health import GpuHealth
from gpuwhy.model.network import Nic, Nics
from gpuwhy.model.rdma import Port, Ports, PortType
from gpuwhy.model.storage import Disk, Filesystem, Filesystems, NfsExports, StorageKind
from gpuwhy.model.window import Sample
from gpuwhy.model.workload import Usage, Workload, Workloads
from tests.support.scenes import HEALTHY_INSIDE, PID, finding_of, scene, thread

WAITING = {"sm": 0.2, "tensor": 0.1, "dram": 0.05, "fp32": 0.01}
READING = [thread(PID, handoff=1), thread(200, read=1)]


def workloads(*jobs, **usage):
    return Workloads(
        workloads=tuple(
            Workload(
                gpu=n, uuid="GPU-made-up" + "-b" * n, user="user1", hpc_job=job, pids=(PID + n,), usage=Usage(**usage)
            )
            for n, job in enumerate(jobs)
        )
    )


def with_gpus(window, change):
    """`change` gives the GPUs of a reading from its one GPU and its second."""
    history = window.histories[Gpus]
    samples = tuple(Sample(each.at, Gpus(gpus=change(each.value.gpus[0], each.at))) for each in history.samples)
    return replace(window, histories={**window.histories, Gpus: replace(history, samples=samples)})


def over_rdma(inside=WAITING, loss=0, paused=0, traffic=1e9, pins_memory=True, lost=False, **gpu):
    def beside(second):
        port = Port(
            device="mlx5_0",
            port="1",
            type=PortType(link_layer="ethernet", netdev="eth2"),
            bytes_total={"receive": traffic * second},
            loss_events_total={"packet_seq_err": loss * second},
        )
        nic = Nic(
            device="eth2", pause_seconds_total={"receive": paused * second}, pause_frames_total={}, discards_total={}
        )
        ports = Ports(ports=(port, Port(device="mlx5_1", port="1", link_lost=lost)))
        return ports, Nics(nics=(nic,)), workloads("1", pins_memory=pins_memory)

    return finding_of(scene(1, [], inside=inside, beside=beside, **gpu))


@pytest.mark.parametrize(
    ("changes", "cause", "words"),
    [
        ({"loss": 50}, "interconnect", "50 drops"),
        ({"paused": 0.3}, "interconnect", "pauses mlx5_0 port 1 30%"),
        ({"lost": True}, "interconnect", "mlx5_1 port 1 has lost"),
        ({"loss": 50, "inside": None, "power_watts": 90, "power_limit_watts": 400}, "interconnect", "22% of its power"),
        ({"loss": 50, "inside": None, "power_watts": 350, "power_limit_watts": 400}, "none", "interconnect: mlx5_0"),
        ({"loss": 50, "inside": HEALTHY_INSIDE}, "none", "interconnect: mlx5_0"),
        ({"loss": 50, "pins_memory": False}, "small_kernels", "too small"),
        ({"loss": 50, "traffic": 0}, "small_kernels", "too small"),
        ({"loss": 2, "paused": 0.02}, "unknown", "waits for another rank"),
    ],
)
def test_rdma_is_blamed_only_for_a_gpu_that_waits_and_uses_it(changes, cause, words):
    finding = over_rdma(**changes)
    assert finding.cause == cause
    assert words in " ".join((finding.title, *finding.evidence, *finding.also))


@pytest.mark.parametrize(
    ("lost", "errors", "cause"), [(6, 0, "interconnect"), (0, 500, "interconnect"), (0, 1, "unknown")]
)
def test_nvlink(lost, errors, cause):
    def change(gpu, second):
        health = GpuHealth(nvlinks={"active": 12}, nvlinks_lost=lost, nvlink_errors_total={"crc": errors * second})
        return (replace(gpu, health=health, nvlink_bytes_total={"receive": 1e9 * second}),)

    finding = finding_of(with_gpus(scene(1, [], inside=WAITING), change))
    assert (finding.cause, finding.wasted_ratio) == (cause, approx(0.8 if cause == "interconnect" else 0))


@pytest.mark.parametrize(("other_job", "cause"), [("1", "straggler"), ("2", "small_kernels")])
def test_a_gpu_that_spins_in_a_collective_points_to_the_idle_one_of_its_job(other_job, cause):
    def change(gpu, second):
        active = {name: share * second for name, share in WAITING.items()}
        spinning = {"busy_seconds_total": second, "active_seconds_total": active, "pids": (PID + 1,)}
        return gpu, replace(gpu, gpu=1, uuid="GPU-made-up-b", **spinning)

    window = scene(0.3, READING, inside=WAITING, beside=lambda second: [workloads("1", other_job)])
    starved, spinning = verdicts(with_gpus(window, change), Config())
    assert (starved.finding.cause, spinning.finding.cause) == ("storage_read", cause)
    assert ("waits for GPU 0" in spinning.finding.title) == (cause == "straggler")


def on_a_server(wait="read", read_ms=2, metadata_ms=0.1, again=0, mounts=()):
    def beside(second):
        export = Disk(
            device="server:/data",
            kind=StorageKind.NETWORK,
            operations_total={"read": 100 * second, "metadata": 100 * second},
            operation_seconds_total={"read": read_ms / 10 * second, "metadata": metadata_ms / 10 * second},
            bytes_total={"read": 2**20 * second},
            retransmissions_total=again * second,
        )
        return NfsExports(disks=(export,)), Filesystems(filesystems=mounts)

    return finding_of(scene(0.3, [thread(PID, handoff=1), thread(200, **{wait: 1})], beside=beside))


def mount(fstype, stuck=False):
    return (Filesystem(mountpoint="/data", fstype=fstype, stuck=stuck, read_only=False),)


@pytest.mark.parametrize(
    ("changes", "title", "words"),
    [
        ({"read_ms": 80}, "slow file server", "server:/data, answers 100 read calls a second at 80.0 ms"),
        ({"wait": "remote_read", "metadata_ms": 9}, "many small files", "100 metadata calls a second at 9.0 ms"),
        ({"again": 5}, "loses calls", "5.0 calls a second are sent again"),
        ({"wait": "disk", "read_ms": 0, "mounts": mount("nfs4", stuck=True)}, "does not answer", "/data does not"),
        ({"wait": "remote_read", "read_ms": 0, "mounts": mount("fuse.s3fs")}, "remote file", "latency of /data"),
    ],
)
def test_a_wait_on_a_file_server_comes_with_its_figures(changes, title, words):
    finding = on_a_server(**changes)
    assert finding.cause == "storage_read"
    assert title in finding.title
    assert words in " ".join(finding.evidence + finding.blind_spots)


@pytest.mark.parametrize(
    ("local", "words"),
    [
        ({"cpu": 0}, "only on other nodes"),
        ({"cpu": 1, "memory": 0.02}, "holds 2%"),
        ({"cpu": 0.5, "memory": 0.5}, None),
    ],
)
def test_numa_placement_is_evidence_for_a_cpu_cause(local, words):
    threads = [thread(PID, handoff=1), thread(200, running=1)]
    finding = finding_of(scene(0.3, threads, beside=lambda _: [workloads("1", numa_local_ratio=local)], numa_node=1))
    assert finding.cause == "cpu_loader"
    assert words in finding.evidence[-1] if words else "NUMA" not in str(finding)
    assert ("--cpunodebind=1" in str(finding.also)) == bool(words)
