"""Gives each rule of the diagnosis its title, and the step to take if its finding has no pattern."""

from gpuwhy.catalogue.advice import GENERAL_STEP, Advice
from gpuwhy.model import caveats
from gpuwhy.model.cause import Cause

_PROFILE = "`nsys profile --trace=cuda,osrt python ...` or torch.profiler"
DUMP = "`py-spy dump --nonblocking --pid {pid}`"
_DUMP_ALL = "run `py-spy dump --nonblocking` on every rank; the one that is not in the collective holds up the others"
_BATCH_MORE = f"{caveats.IF_VRAM_ALLOWS}, raise the server's limit on requests or tokens in a batch"
STUCK_RANK = "find out why that rank does not get past this line"
_WHAT_IT_WAITS_FOR = "find out what that line waits for, and start it earlier"
_SEE_THE_QUEUE = Advice(fix="compare the server's queue with its latency")

# The key is the rule's name. A rule that can find several causes also has keys of its name and a cause.
BY_RULE: dict[str | tuple[str, Cause], Advice] = {
    "waits_for_a_slow_rank": Advice(),
    "waits_for_a_lone_rank": Advice(),
    "no_progress": Advice("the job makes no progress", _DUMP_ALL, at_the_line=STUCK_RANK),
    ("no_progress", Cause.UNKNOWN): Advice("the job may be hung, but it is too early to say", _DUMP_ALL, STUCK_RANK),
    "waits_for_the_fabric": Advice("the interconnect, during a collective"),
    "waits_in_a_collective": Advice(
        "it waits in collectives, and nothing on this node explains that",
        "compare the ranks of all nodes with `gpuwhy job ID --prometheus URL`, or `gpuwhy run --report FOLDER/`",
    ),
    "may_wait_for_a_rank": Advice(
        "it either runs small kernels or waits for another rank",
        "compare the ranks on all nodes; torch.profiler shows the time in NCCL kernels",
    ),
    "gpu_is_down": Advice(
        "the GPU cannot be read",
        "look for an Xid with `sudo dmesg | grep -i xid`; if the GPU stays away, drain the node and restart it",
    ),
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
        for_a_server=Advice(fix=f"{_BATCH_MORE}; or use quantized weights, {caveats.OTHER_ANSWERS}"),
    ),
    "small_kernels": Advice(
        "kernels too small to fill the GPU",
        f"use a larger batch, or torch.compile; {caveats.TRY_FIRST}",
        for_a_server=Advice(fix=f"{_BATCH_MORE}, or turn on its CUDA graphs"),
    ),
    "fp32_math": Advice(
        "FP32 math without the tensor cores",
        "use mixed precision (torch.autocast with bfloat16; before Ampere, float16 and a GradScaler), or allow TF32;"
        f" {caveats.COARSER}",
        for_a_server=Advice(fix=f"serve the model in BF16 or FP16, {caveats.OTHER_ANSWERS}"),
    ),
    "fed": Advice("the GPU is fed"),
    "copies": Advice(
        "copies over PCIe",
        "copy from pinned memory (pin_memory=True), and use non_blocking=True only for copies to the GPU",
        for_a_server=Advice(
            fix=f"{caveats.IF_VRAM_ALLOWS}, offload less of the weights and the cache; otherwise add a GPU"
        ),
    ),
    "saves": Advice(),
    ("saves", Cause.UNKNOWN): Advice(
        "the main thread may be saving checkpoints, or processing data that it copies from the GPU",
        f"see what it is doing with {DUMP}",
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
        at_the_line="unless the loop needs its answer, make this call less often or in the background",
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
        at_the_line=GENERAL_STEP,
        for_a_server=Advice(
            "CPU, in the server's thread that drives the GPU",
            "check that the whole model is on the GPU and that CUDA graphs are on; otherwise add a replica",
        ),
    ),
    "workers_compute": Advice(
        "CPU, in the data loader",
        f"make preprocessing cheaper, or give the loader more workers; {caveats.WORKERS}",
        for_a_server=Advice(
            "CPU, in the server's other threads",
            "check that the whole model is on the GPU; otherwise give it more cores",
        ),
    ),
    "nothing_to_do": Advice(
        "a process holds the GPU but has nothing for it to do",
        f"if that is not intended, see what it is doing with {DUMP}",
        at_the_line="if that is not intended, find out why the job does not get past that line",
        for_a_server=Advice("the server has no traffic"),
    ),
    "light_load": Advice(),
    "unseen_waits": Advice(
        "what the threads wait for cannot be seen",
        f"profile a short run with {_PROFILE}",
        at_the_line=_WHAT_IT_WAITS_FOR,
        for_a_server=_SEE_THE_QUEUE,
    ),
    "works_or_spins": Advice(
        "the main thread may be working, or only busy-waiting",
        f"profile a short run with {_PROFILE}",
        for_a_server=_SEE_THE_QUEUE,
    ),
    "queues_beside_a_free_gpu": Advice(
        "requests queue while the GPU has room",
        f"{_BATCH_MORE}, or add model instances",
    ),
    "application_waits": Advice(
        "the application waits, and no resource is at fault",
        f"find out what it waits for with {DUMP}",
        at_the_line=_WHAT_IT_WAITS_FOR,
    ),
    ("application_waits", Cause.UNKNOWN): Advice(
        "no resource is at fault, and no GPU is seen to wait", f"see what it is doing with {DUMP}", _WHAT_IT_WAITS_FOR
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
