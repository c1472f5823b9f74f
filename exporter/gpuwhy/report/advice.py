"""The title of a verdict and the step to take. The most specific source wins: evidence, then pattern, then rule."""

from typing import NamedTuple

from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.finding import SlowRank, Verdict
from gpuwhy.model.cause import Cause, Pattern
from gpuwhy.text import size


class Advice(NamedTuple):
    """An empty part leaves that of the less specific source in place."""

    title: str = ""
    action: str = ""


_PROFILE = "`nsys profile --trace=cuda,osrt python ...` or torch.profiler"
_KERNELS = "`ncu --set basic python ...` shows the kernels"
_DUMP = "`py-spy dump --pid {pid}`"
_DUMP_ALL = "run `py-spy dump` on every rank; the one that is not in the collective is the culprit"
_SAVE_LESS = "save checkpoints asynchronously (torch.distributed.checkpoint.async_save) or less often"
_PIN = "overlap the copies with pinned memory (pin_memory=True, non_blocking=True)"
_TO_NVME = "move the data set to faster local NVMe"

BY_RULE = {
    "waits_for_a_slow_rank": Advice(),
    "waits_for_a_lone_rank": Advice(),
    "no_progress": Advice("the job makes no progress", _DUMP_ALL),
    "may_hang": Advice("the job may hang; it is too early to tell", _DUMP_ALL),
    "waits_for_the_fabric": Advice("the interconnect, under a collective"),
    "may_wait_for_a_rank": Advice(
        "it either runs small kernels or waits for another rank",
        "compare the ranks on all nodes; torch.profiler shows the time in NCCL kernels",
    ),
    "gpu_is_down": Advice("the GPU cannot be read"),
    "no_utilization": Advice("the driver gives no utilization, as under MIG"),
    "no_process": Advice("no process uses the GPU"),
    "warming_up": Advice("warming up"),
    "no_traffic": Advice("the server has no traffic"),
    "heat": Advice("thermal throttling", "check this GPU's fans, airflow or coolant, and the inlet temperature"),
    "power_brake": Advice("power throttling", "check the power supplies and cables; the hardware is braking the GPU"),
    "power_limit": Advice(
        "power throttling", "raise the power limit, if `nvidia-smi -i {gpu} -q -d POWER` shows it below its maximum"
    ),
    "does_nothing": Advice("it looks busy but neither computes nor moves data", _DUMP_ALL),
    "cache_limits_the_batch": Advice(
        "VRAM capacity: the KV cache is full",
        "give the cache more room (an FP8 cache, quantized weights, a higher memory share), or add a replica",
    ),
    "decodes": Advice("the server keeps its GPU busy"),
    "memory_bound": Advice(
        "VRAM bandwidth", f"fuse kernels with torch.compile, or use a larger batch or smaller data types; {_KERNELS}"
    ),
    "small_kernels": Advice("kernels too small to fill the GPU", f"use a larger batch, or torch.compile; {_KERNELS}"),
    "fp32_math": Advice(
        "FP32 math without the tensor cores", "use mixed precision (torch.autocast with bfloat16), or allow TF32"
    ),
    "fed": Advice("the GPU is fed"),
    "copies": Advice("copies over PCIe", f"{_PIN}, and send smaller data types"),
    "reported_copies": Advice("copies to the GPU", _PIN),
    "reported_checkpoints": Advice("checkpoints", _SAVE_LESS),
    "polls_for_requests": Advice("the server seems to have no traffic"),
    "swapping": Advice("swapping", "free RAM with fewer workers, less prefetch or fewer jobs, then turn swap off"),
    "thrashing": Advice(
        "memory pressure", "free RAM for the page cache with fewer workers, less prefetch or fewer jobs"
    ),
    "blocked_on_reads": Advice(
        "storage reads", "add DataLoader workers to keep more reads in flight, or move the data set to local NVMe"
    ),
    "blocked_on_writes": Advice("storage writes", _SAVE_LESS),
    "waits_on_tcp": Advice(
        "network, a slow peer or a narrow path",
        "fetch more in parallel, or cache the data set on local NVMe; iperf3 tells the path from the peer",
    ),
    "cpu_quota": Advice("CPU, held by a quota", "raise or remove the job's CPU limit; more workers will not help"),
    "too_few_cores": Advice(
        "CPU, confined to too few cores",
        "give the job more cores (--cpus-per-task, or its cpuset); see `taskset -acp {pid}`",
    ),
    "queued_beside_free_cores": Advice(
        "threads wait for a CPU although cores are free",
        f"look for a CPU limit that gpuwhy cannot see, then profile with {_PROFILE}",
    ),
    "crowded_cores": Advice(
        "CPU, crowded out by other processes",
        "find the other load with `pidstat -u 5 1` and move it, or reserve cores for the job",
    ),
    "main_thread_computes": Advice(
        "CPU, in the thread that drives the GPU",
        "move preprocessing into DataLoader workers; if it is there already, use a larger batch or"
        " torch.compile. `py-spy top --pid {pid}` shows which",
    ),
    "workers_compute": Advice("CPU, in the data loader"),
    "queues_beside_a_free_gpu": Advice(
        "requests queue while the GPU has room",
        "raise the server's limit on requests or tokens in a batch, or add model instances",
    ),
    "nothing_to_do": Advice(
        "a process holds the GPU but has nothing for it to do",
        f"if that is not meant, see where it stands with {_DUMP}",
    ),
    "light_load": Advice("a lightly loaded server"),
    "unseen_waits": Advice("what the threads wait for cannot be seen", f"profile with {_PROFILE}"),
    "works_or_spins": Advice("the main thread may work or only spin", f"profile with {_PROFILE}"),
    "rests_without_a_gpu": Advice(
        "no resource is at fault, and without a GPU a wait looks like a rest", f"see where it stands with {_DUMP}"
    ),
    "application_waits": Advice(
        "the application waits, and no resource is at fault",
        f"find the lock or the sleep with {_DUMP}, or with {_PROFILE}",
    ),
    "held_by_unseen_job": Advice("the GPU is held but not used"),
    "unseen_job": Advice("the job cannot be seen"),
    "threads_not_yet_seen": Advice("warming up"),
    "process_not_seen": Advice("process {pid} was not seen"),
}
_BY_PATTERN = {
    Pattern.LOADER_THREADS: Advice("", "load in worker processes instead of threads (DataLoader num_workers)"),
    Pattern.WORKER_RESTARTS: Advice("", "keep the workers between epochs (persistent_workers=True), then add more"),
    Pattern.FEW_WORKERS: Advice("", "add DataLoader workers (num_workers)"),
    Pattern.NO_FREE_CORES: Advice(
        "", "make preprocessing cheaper: cache decoded samples or decode on the GPU; no core is free for more workers"
    ),
    Pattern.IO_LIMIT: Advice("{title}, held by an I/O limit", "raise the job's I/O limit; a faster disk will not help"),
    Pattern.SLOW_DEVICE: Advice("{title}, on a slow or crowded device", _TO_NVME),
    Pattern.SMALL_FILES: Advice(
        "{title}, of many small files", "pack the samples into large shards (WebDataset, Parquet, TFRecord)"
    ),
    Pattern.REMOTE_MOUNT: Advice(
        "{title}, on a remote file system", "copy the data set to local NVMe, or read it in large shards"
    ),
    Pattern.DEAD_MOUNT: Advice("{title}, on a file system that does not answer", "check its server and the path to it"),
    Pattern.PACKET_LOSS: Advice("network, losing packets", "find the peer with `ss -tip` and the lossy hop with `mtr`"),
    Pattern.DEGRADED_LINK: Advice("{title}, on a degraded link", "reseat the card, or check its slot and riser"),
    Pattern.ALLOCATED: Advice("the GPU is allocated, but no process uses it"),
}


def advice(verdict: Verdict) -> Advice:
    finding = verdict.finding
    pid = verdict.pipeline.job.pid if verdict.pipeline else next(iter(verdict.gpu.pids), "PID")
    title, action = (text.format(pid=pid, gpu=verdict.gpu.gpu) for text in BY_RULE[finding.rule])
    sources = [_from_evidence(each, verdict, title) for each in finding.evidence]
    if finding.pattern:
        sources.append(Advice(*(text.format(pid=pid, title=title) for text in _BY_PATTERN[finding.pattern])))
    if finding.cause is Cause.STORAGE_WRITE and finding.pattern not in (Pattern.IO_LIMIT, Pattern.DEAD_MOUNT):
        sources.insert(0, Advice(action=action))
    return Advice(
        next((each.title for each in sources if each.title), title),
        next((each.action for each in sources if each.action), action),
    )


def _from_evidence(evidence: Evidence, verdict: Verdict, title: str) -> Advice:
    """Some evidence names the very thing to mend."""
    pattern = verdict.finding.pattern
    match evidence:
        case e.Swapping(reached_limit=int(limit)):
            return Advice(action=f"raise the job's memory limit of {size(limit)}")
        case e.AtMemoryLimit():
            action = (
                "raise the job's memory limit until its data stays cached; data that cannot fit needs faster storage"
            )
            return Advice(action=action)
        case e.BusiestDisk(is_crowded=True):
            return Advice(action=f"find the other load with `pidstat -d 5 1`, or {_TO_NVME}")
        case e.BusiestServer(is_slow=True) if pattern is Pattern.REMOTE_MOUNT:
            return Advice(f"{title}, on a slow file server")
        case e.RepeatedCalls() if pattern is Pattern.PACKET_LOSS:
            return Advice(
                f"{title}, on a file server that loses calls", "check the network path to the server, and its load"
            )
        case e.FullLink():
            return Advice("network, a full link", "cache the data set on local NVMe, or use a faster link")
        case e.PowerLimit(amd_address=str(address)) if verdict.finding.rule == "power_limit":
            return Advice(
                action=f"raise the power limit, if `amd-smi static -g {address} --limit` shows it below its maximum"
            )
    return _about_other_ranks(evidence, verdict.gpu.gpu)


def _about_other_ranks(evidence: Evidence, gpu: int) -> Advice:
    match evidence:
        case SlowRank(other):
            slow = other.gpu.gpu
            return Advice(f"it waits for GPU {slow} of the same job", f"mend GPU {slow} first: {advice(other).action}")
        case e.GoesOnAlone(other_gpu):
            return Advice(
                f"it waits for GPU {other_gpu} of the same job",
                f"share what the rank on GPU {other_gpu} does alone, such as evaluation or saving, among all ranks",
            )
        case e.MissingRank(pid, _, is_stopped):
            return Advice(
                action=f"see where it stands with {_DUMP.format(pid=pid)}" + ", or send it SIGCONT" * is_stopped
            )
        case e.LostNvlinks() | e.NvlinkErrors():
            return Advice(action=f"see `nvidia-smi nvlink -i {gpu} -s` and `-e`, then drain the node and reset the GPU")
        case e.FabricState():
            return Advice(action="read the fabric manager's log")
        case e.PortLoss(device, port):
            return Advice(action=f"check the cable of {device} port {port}, and on RoCE the PFC and ECN settings")
        case e.PortPaused(interface=interface):
            return Advice(
                action=f"look for the congested link or the slow receiver behind the switch port of {interface}"
            )
        case e.PortDown(device):
            return Advice(action=f"check the cable and switch port of {device}")
    return Advice()
