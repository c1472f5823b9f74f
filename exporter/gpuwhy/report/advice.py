"""Chooses a finding's title and fix. The most specific source wins: the evidence, then the pattern, then the rule."""

from typing import NamedTuple

from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.verdict import SlowRank, Verdict
from gpuwhy.model import caveats
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu_commands import clock_reset, power_reset
from gpuwhy.model.pattern import TRAITS, Pattern
from gpuwhy.report.engine_fixes import engine_fix
from gpuwhy.report.fixes import fitting_fix
from gpuwhy.text import size


class Advice(NamedTuple):
    """A title and a fix. If either is empty, it is taken from a less specific source."""

    title: str = ""
    action: str = ""


_PROFILE = "`nsys profile --trace=cuda,osrt python ...` or torch.profiler"
_DUMP = "`py-spy dump --nonblocking --pid {pid}`"
_DUMP_ALL = "run `py-spy dump --nonblocking` on every rank; the one that is not in the collective holds up the others"
_BATCH_MORE = f"{caveats.IF_VRAM_ALLOWS}, raise the server's limit on requests or tokens in a batch"
_STUCK_RANK = "find out why that rank does not get past this line"

# The key is the rule's name. A rule that can find several causes also has keys of its name and a cause.
BY_RULE: dict[str | tuple[str, Cause], Advice] = {
    "waits_for_a_slow_rank": Advice(),
    "waits_for_a_lone_rank": Advice(),
    "no_progress": Advice("the job makes no progress", _DUMP_ALL),
    ("no_progress", Cause.UNKNOWN): Advice("the job may be hung, but it is too early to say", _DUMP_ALL),
    "waits_for_the_fabric": Advice("the interconnect, during a collective"),
    "waits_in_a_collective": Advice(
        "it waits in collectives, and nothing on this node explains that",
        "compare the ranks of all nodes with `gpuwhy job ID --prometheus URL`, or `gpuwhy run --report FOLDER/`",
    ),
    "may_wait_for_a_rank": Advice(
        "it either runs small kernels or waits for another rank",
        "compare the ranks on all nodes; torch.profiler shows the time in NCCL kernels",
    ),
    "gpu_is_down": Advice("the GPU cannot be read"),
    "no_utilization": Advice("the driver gives no utilization, as under MIG"),
    "no_process": Advice("no process uses the GPU"),
    "warming_up": Advice("warming up"),
    "paused": Advice(),
    "starts": Advice("the job is starting: it imports, loads weights or compiles"),
    "no_traffic": Advice("the server has no traffic"),
    ("runs_slow", Cause.THERMAL): Advice(
        "thermal throttling", "check this GPU's fans, airflow or coolant, and the inlet temperature"
    ),
    ("runs_slow", Cause.POWER): Advice(
        "power throttling", "check the power supplies and cables; the hardware is braking the GPU"
    ),
    "runs_slow": Advice(
        "a low clock, which neither heat nor power explains",
        "unless its clocks were set on purpose, reset them with {reset_clocks};"
        " if it stays slow, drain the node and power it off and on",
    ),
    "cache_is_full": Advice(),
    "queues_for_a_busy_gpu": Advice(),
    "front_end_is_full": Advice(),
    "decodes": Advice("the server keeps its GPU busy"),
    "memory_bound": Advice(
        "VRAM bandwidth",
        f"fuse kernels with torch.compile, or use a larger batch or smaller data types; {caveats.TRY_FIRST}",
    ),
    "small_kernels": Advice(
        "kernels too small to fill the GPU", f"use a larger batch, or torch.compile; {caveats.TRY_FIRST}"
    ),
    "fp32_math": Advice(
        "FP32 math without the tensor cores",
        "use mixed precision (torch.autocast with bfloat16; before Ampere, float16 and a GradScaler), or allow TF32;"
        f" {caveats.COARSER}",
    ),
    "fed": Advice("the GPU is fed"),
    "copies": Advice(
        "copies over PCIe",
        "copy from pinned memory (pin_memory=True), and use non_blocking=True only for copies to the GPU",
    ),
    "saves": Advice(),
    ("saves", Cause.UNKNOWN): Advice(
        "the main thread may be saving checkpoints, or processing data that it copies from the GPU",
        f"see what it is doing with {_DUMP}",
    ),
    "swapping": Advice("swapping", "free RAM with fewer workers, less prefetch or fewer jobs"),
    "thrashing": Advice(
        "memory pressure", "free RAM for the page cache with fewer workers, less prefetch or fewer jobs"
    ),
    "blocked_on_reads": Advice(
        "storage reads",
        f"copy the data to local NVMe, or keep more reads in flight with more workers; {caveats.WORKERS}",
    ),
    "blocked_on_writes": Advice(
        "storage writes",
        "write less often, or hand a copy of the data to a background thread and wait for it before the job ends",
    ),
    "waits_on_tcp": Advice(
        "network, a slow peer or too little bandwidth",
        "find the peer with `ss -tip`, and call it from a background thread unless the loop needs the answer",
    ),
    "cpu_quota": Advice("CPU, held by a quota", "raise or remove the job's CPU limit; more workers will not help"),
    "too_few_cores": Advice(
        "CPU, confined to too few cores",
        "give the job more cores (--cpus-per-task, or its cpuset); see `taskset -acp {pid}`",
    ),
    "crowded_cores": Advice(
        "CPU, crowded out by other processes",
        "find the other load with `pidstat -u 5 1` and move it, or reserve cores for the job",
    ),
    ("crowded_cores", Cause.UNKNOWN): Advice(
        "threads wait for a CPU although cores are free", "look for a CPU limit that gpuwhy cannot see"
    ),
    "main_thread_computes": Advice(
        "CPU, in the thread that drives the GPU",
        "find what it does between steps with `py-spy top --nonblocking --pid {pid}`, and move that out of the loop",
    ),
    "workers_compute": Advice(
        "CPU, in the data loader", f"make preprocessing cheaper, or give the loader more workers; {caveats.WORKERS}"
    ),
    "nothing_to_do": Advice(
        "a process holds the GPU but has nothing for it to do",
        f"if that is not intended, see what it is doing with {_DUMP}",
    ),
    "light_load": Advice(),
    "unseen_waits": Advice("what the threads wait for cannot be seen", f"profile a short run with {_PROFILE}"),
    "works_or_spins": Advice(
        "the main thread may be working, or only busy-waiting", f"profile a short run with {_PROFILE}"
    ),
    "queues_beside_a_free_gpu": Advice(
        "requests queue while the GPU has room",
        f"{_BATCH_MORE}, or add model instances",
    ),
    "application_waits": Advice(
        "the application waits, and no resource is at fault", f"find out what it waits for with {_DUMP}"
    ),
    ("application_waits", Cause.UNKNOWN): Advice(
        "no resource is at fault, and no GPU is seen to wait", f"see what it is doing with {_DUMP}"
    ),
    "unexplained": Advice("the threads' time does not explain the wait", f"profile a short run with {_PROFILE}"),
    "takes_turns": Advice(),
    ("takes_turns", Cause.UNKNOWN): Advice(
        "the GPUs may work by turns, or all wait for the main thread", "`gpuwhy diagnose` tells which from the stacks"
    ),
    "own_error": Advice("there is no verdict"),
    "unseen_job": Advice("the job cannot be seen"),
    ("unseen_job", Cause.NO_WORK): Advice("the GPU is held but not used"),
    "threads_not_yet_seen": Advice("warming up"),
    "process_not_seen": Advice("process {pid} was not seen"),
}
# An inference server gets fixes of its own, since it has no training loop or DataLoader and need not be Python.
# A server without requests needs no fix.
_FOR_SERVERS = {
    "memory_bound": Advice(action=f"{_BATCH_MORE}; or use quantized weights, {caveats.OTHER_ANSWERS}"),
    "small_kernels": Advice(action=f"{_BATCH_MORE}, or turn on its CUDA graphs"),
    "fp32_math": Advice(action=f"serve the model in BF16 or FP16, {caveats.OTHER_ANSWERS}"),
    "copies": Advice(
        action=f"{caveats.IF_VRAM_ALLOWS}, offload less of the weights and the cache; otherwise add a GPU"
    ),
    "main_thread_computes": Advice(
        "CPU, in the server's thread that drives the GPU",
        "check that the whole model is on the GPU and that CUDA graphs are on; otherwise add a replica",
    ),
    "workers_compute": Advice(
        "CPU, in the server's other threads", "check that the whole model is on the GPU; otherwise give it more cores"
    ),
    "nothing_to_do": Advice("the server has no traffic"),
    **dict.fromkeys(("unseen_waits", "works_or_spins"), Advice(action="compare the server's queue with its latency")),
}
# These replace the fixes that send the user to look for a line of code which the verdict already shows.
_WHEN_THE_LINE_IS_KNOWN = {
    "no_progress": _STUCK_RANK,
    "main_thread_computes": "move what this line does out of the loop, or run it rarely if it only reports",
    "waits_on_tcp": "unless the loop needs its answer, make this call less often or in the background",
    "nothing_to_do": "if that is not intended, find out why the job does not get past that line",
    **dict.fromkeys(("application_waits", "unseen_waits"), "find out what that line waits for, and start it earlier"),
}


def advice(verdict: Verdict, finding: Finding) -> Advice:
    names = {
        "gpu": verdict.gpu.gpu,
        "pid": verdict.pipeline.job.pid if verdict.pipeline else next(iter(verdict.gpu.pids), "PID"),
        "reset_clocks": clock_reset(verdict.gpu),
    }
    usual = BY_RULE.get((finding.rule, finding.cause)) or BY_RULE[finding.rule]
    title, action = (text.format(**names) for text in usual)
    sources = [_from_evidence(each, verdict, finding, title) for each in finding.evidence]
    sources.append(Advice(action=engine_fix(verdict, finding) or fitting_fix(verdict, finding)))
    # These two patterns have the same fix for any kind of job.
    is_for_all = finding.pattern in (Pattern.DEGRADED_LINK, Pattern.SHM_FULL)
    if verdict.serves and finding.rule in _FOR_SERVERS and not is_for_all:
        sources, action = [*sources, _FOR_SERVERS[finding.rule]], ""
    if finding.pattern:
        traits = TRAITS[finding.pattern]
        sources.append(Advice(traits.title.format(title=title), traits.fix.format(**names)))
    if finding.code or any(isinstance(each, e.StandsAt) for each in finding.evidence):
        action = _WHEN_THE_LINE_IS_KNOWN.get(finding.rule, action)
    return Advice(
        next((each.title for each in sources if each.title), title),
        next((each.action for each in sources if each.action), action),
    )


def _from_evidence(evidence: Evidence, verdict: Verdict, finding: Finding, title: str) -> Advice:
    """Returns advice for evidence that names the very thing to fix, such as a limit. Otherwise it is empty."""
    pattern = finding.pattern
    match evidence:
        case e.Swapping(reached_limit=int(limit)):
            return Advice(action=f"raise the job's memory limit of {size(limit)}")
        case e.AtMemoryLimit():
            action = (
                "raise the job's memory limit until its data stays cached; data that cannot fit needs faster storage"
            )
            return Advice(action=action)
        case e.BusiestDisk(is_crowded=True) if pattern is Pattern.SLOW_DEVICE:
            return Advice(action="find the other load with `pidstat -d 5 1`, or use another device")
        case e.BusiestServer(is_slow=True) if pattern is Pattern.REMOTE_MOUNT:
            return Advice(f"{title}, on a slow file server")
        case e.StuckMount() | e.LostServers():
            return Advice(f"{title}, on a file system that does not answer", "check its server and the path to it")
        case e.RepeatedCalls():
            return Advice(
                f"{title}, on a file server that loses calls", "check the network path to the server, and its load"
            )
        case e.FullLink():
            return Advice("network, a full link", "cache the data set on local NVMe, or use a faster link")
        case e.PowerLimit(stock_watts=watts) if watts:
            return Advice(
                action=f"if the lower limit is not intended, raise it with `{power_reset(verdict.gpu, watts)}`"
            )
    return _about_other_ranks(evidence, verdict, finding)


def _about_other_ranks(evidence: Evidence, verdict: Verdict, finding: Finding) -> Advice:
    """Returns advice for evidence about the job's other ranks or the links to them. Otherwise it is empty."""
    gpu = verdict.gpu.gpu
    match evidence:
        case SlowRank(other):
            slow = other.gpu.gpu
            return Advice(
                f"it waits for GPU {slow} of the same job",
                f"fix GPU {slow} first: {advice(other, other.finding).action}",
            )
        case e.GoesOnAlone(other_gpu):
            return Advice(
                f"it waits for GPU {other_gpu} of the same job",
                f"spread the work that GPU {other_gpu} does alone, such as evaluation or saving, over all ranks;"
                " no two may write the same file or count the same sample",
            )
        case e.MissingRank(pid, _, is_stopped):
            step = _STUCK_RANK if finding.code else f"see what it is doing with {_DUMP.format(pid=pid)}"
            return Advice(action=step + ", or send it SIGCONT" * is_stopped)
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
