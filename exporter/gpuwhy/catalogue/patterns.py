"""Gives each pattern its title, and the step to take where no library's row or fix says more."""

import math

from gpuwhy.catalogue.row import CHEAPER, GENERAL_STEP, Advice
from gpuwhy.catalogue.setup import Setup
from gpuwhy.model import caveats
from gpuwhy.model.pattern import Pattern

_OTHER_POOLS = "cv2.setNumThreads(N), pyarrow.set_cpu_count(N) or torch.set_num_threads(N)"


def _fewer_threads(job: Setup, most: int) -> str:
    now, others = job.number("OMP_NUM_THREADS"), _OTHER_POOLS.replace("(N)", f"({most})")
    if now is not None and now <= most:
        return (
            f"OMP_NUM_THREADS is {now} already, so another library or the job's own code sizes the pool: use {others}"
        )
    change = f"`OMP_NUM_THREADS={now}` -> {most}" if now else f"start the job with OMP_NUM_THREADS={most}"
    return f"{change}, which limits every process of the job; a pool that the code sizes needs {others}"


def _within_the_quota(job: Setup) -> str:
    fewer = _fewer_threads(job, max(math.floor(job.quota_cores or 1), 1))
    return f"a pool is sized by the host's cores, not by the job's limit: {fewer}; otherwise raise the limit"


_LOADER, _STORAGE = "CPU, in the data loader", "storage I/O"
_COPIES, _FED = "copies over PCIe", "the GPU is fed"
BY_PATTERN = {
    Pattern.LAUNCH_OVERHEAD: Advice(
        "CPU, in launching many tiny kernels",
        # Not mode="reduce-overhead": its CUDA graphs overwrite gradients that are being accumulated.
        f"fuse the kernels with torch.compile, or use a larger batch; {caveats.TRY_FIRST}",
    ),
    Pattern.LOADING_IN_MAIN: Advice(
        "CPU, in loading data on the thread that drives the GPU",
        f"load the data ahead of the step, in worker processes; {caveats.WORKERS}",
        adds_to_rows=True,
        for_an_unknown_line=CHEAPER,
    ),
    Pattern.HOST_SYNC: Advice(
        "CPU, in fetching many small results from the GPU",
        "keep values that are only logged on the GPU with .detach(), and fetch them with one torch.stack"
        " every few steps",
    ),
    Pattern.GARBAGE_COLLECTION: Advice(
        "garbage collection in the training loop",
        "run gc.collect() rarely, if at all; call gc.freeze() after loading, and gc.set_threshold(100_000) so that"
        " Python collects less often; check that memory does not grow",
        at_the_line="take this call out of the loop, or run it once an epoch, and check that memory does not grow;"
        " gc.freeze() after loading makes it cheaper",
    ),
    Pattern.HOST_COMPUTE: Advice(
        "CPU, in computing on the host while the GPU waits",
        "run the step's CPU work on the GPU, in another process, or rarely if it only reports",
        at_the_line=GENERAL_STEP,
    ),
    Pattern.REPORTING: Advice(
        "logging, plots or metrics in the loop", f"log and compute metrics less often; {caveats.FEWER_POINTS}"
    ),
    Pattern.DEBUGGING: Advice(
        "a debugging aid that is left on", "turn off anomaly detection, profilers and tracing for real runs"
    ),
    Pattern.SIMULATOR: Advice(
        "stepping or rendering a simulator",
        "step several environments in parallel, and render only what the policy needs",
    ),
    Pattern.HELPER_PROGRAM: Advice(
        "starting other programs in the loop", "start them once, or rarely, or do their work with a library"
    ),
    Pattern.OFFLOADING: Advice(
        "a model or an optimizer that is offloaded to the host",
        f"{caveats.IF_VRAM_ALLOWS}, keep it on the GPU; otherwise use more GPUs, or larger batches",
    ),
    Pattern.ALLOCATOR_CHURN: Advice(
        "CPU, in freeing VRAM and allocating it again",
        "take torch.cuda.empty_cache() out of the loop; if there is none, or VRAM then runs out,"
        " use smaller batches with gradient accumulation",
        at_the_line="take this call out of the loop; if VRAM then runs out, use smaller batches with gradient"
        " accumulation",
    ),
    Pattern.COMPILING: Advice(
        "CPU, in compiling kernels again and again",
        "pad the inputs to a few fixed shapes, and mask the padding; TORCH_LOGS=recompiles shows what triggers it",
    ),
    Pattern.FEW_WORKERS: Advice(
        "{title}",
        f"add worker processes to the loader; {caveats.WORKERS}",
        within=_LOADER,
        adds_to_rows=True,
        for_an_unknown_line=CHEAPER,
    ),
    Pattern.FEW_SHARDS: Advice(
        "{title}, where only some workers have data to stream",
        "split the stream into at least as many shards as there are workers, and give each worker its own; that"
        " changes the order of the samples",
        within=_LOADER,
        adds_to_rows=True,
    ),
    Pattern.NO_FREE_CORES: Advice(
        "{title}",
        "make preprocessing cheaper: cache decoded samples, and crop or shrink them before any other augmentation, or"
        " decode on the GPU;"
        " no core is free for more workers",
        for_an_unknown_line=CHEAPER,
        within=_LOADER,
    ),
    Pattern.WORKER_RESTARTS: Advice(
        f"{_LOADER}, whose workers are often replaced",
        f"keep the workers between epochs; {caveats.KEPT_WORKERS}",
        adds_to_rows=True,
    ),
    Pattern.LOADER_THREADS: Advice(
        "{title}, whose threads share one core",
        f"load in worker processes instead of threads; {caveats.WORKERS}",
        within=_LOADER,
        adds_to_rows=True,
    ),
    Pattern.THREAD_POOLS: Advice(
        "{title}, whose thread pools crowd each other",
        "give each worker one thread, with OMP_NUM_THREADS=1 or its library's own setting",
        for_the_job=lambda job: _fewer_threads(job, 1),
        within=_LOADER,
        adds_to_rows=True,
    ),
    Pattern.POOL_OVER_QUOTA: Advice(
        "CPU, held by a quota that the job's thread pool uses up",
        "give the job's thread pools no more threads than its CPU limit has cores, or raise that limit",
        for_the_job=_within_the_quota,
        for_servers_too=True,
    ),
    Pattern.DECODER_PROCESSES: Advice(
        "{title}, which starts a process for each sample",
        "decode with a library inside the worker, or decode the data set once beforehand",
        within=_LOADER,
    ),
    Pattern.KERNEL_TIME: Advice(
        "{title}, whose time is mostly the Linux kernel's",
        "look for page faults, copies or many small system calls; `sudo perf top` shows the kernel's busiest functions",
        within=_LOADER,
    ),
    Pattern.SPLIT_MODEL: Advice(
        "the model is split over GPUs that wait for each other",
        "if the model fits one GPU, give each GPU a whole copy; otherwise use tensor parallelism, or a pipeline with"
        f" several batches in flight; {caveats.TRY_FIRST}",
    ),
    Pattern.LONE_RANK: Advice(
        "one rank works alone while the others wait",
        "spread what that rank does alone, such as an evaluation, over all ranks;"
        " no two may write the same file or count the same sample",
    ),
    Pattern.HOST_MEMORY: Advice(
        "{title}, on a node that is short of RAM",
        "free RAM with fewer workers, less prefetch or fewer jobs on the node",
        within="paging",
    ),
    Pattern.IO_LIMIT: Advice(
        "{title}, held by an I/O limit", "raise the job's I/O limit; a faster disk will not help", within=_STORAGE
    ),
    Pattern.SLOW_DEVICE: Advice(
        "{title}, on a slow or crowded device", f"use faster local NVMe, but {caveats.LOCAL_DISK}", within=_STORAGE
    ),
    Pattern.SMALL_FILES: Advice(
        "{title}, of many small files",
        f"pack the samples into large shards (WebDataset, Parquet, TFRecord); {caveats.SHARDS}",
        within=_STORAGE,
    ),
    Pattern.REMOTE_MOUNT: Advice(
        "{title}, on a remote file system",
        f"work on local NVMe while the job runs, but {caveats.LOCAL_DISK}",
        within=_STORAGE,
    ),
    Pattern.CHECKPOINT: Advice(
        "saving checkpoints",
        # Not async_save: torch.load cannot read its files, and it raises in a process group that has only NCCL.
        f"save to faster storage, or less often; {caveats.RARER_SAVES}",
        for_the_job=lambda job: f"save {job.rarer} times less often, or to faster storage; {caveats.RARER_SAVES}",
        adds_to_rows=True,
    ),
    Pattern.REMOTE_DATA: Advice(
        "network, in fetching the data",
        "fetch more in parallel, or cache the data set on local NVMe;"
        " iperf3 shows whether the network or the peer is slow",
        adds_to_rows=True,
    ),
    Pattern.BLOCKING_CALL: Advice(
        "network, a blocking call in the loop",
        "call trackers, APIs and stores from a background thread, unless the loop needs the answer",
        at_the_line="unless the loop needs its answer, make the call from a background thread or less often",
    ),
    Pattern.PACKET_LOSS: Advice("network, losing packets", "find the peer with `ss -tip` and the lossy hop with `mtr`"),
    Pattern.PAGEABLE_COPIES: Advice(
        "{title}, from memory that is not pinned",
        "pin each buffer once (tensor.pin_memory()); with non_blocking=True, neither read nor refill it"
        " until its copy has ended",
        within=_COPIES,
    ),
    Pattern.SERIAL_COPIES: Advice(
        "{title}, during which the GPU does not compute",
        "copy the next batch on a second CUDA stream while this one computes;"
        " without wait_stream() and record_stream(), that corrupts batches",
        within=_COPIES,
    ),
    Pattern.DEGRADED_LINK: Advice(
        "{title}, on a degraded link",
        "drain the node and power it off, then reseat the card and its riser",
        for_servers_too=True,
        within=_COPIES,
    ),
    Pattern.SLEEP: Advice(
        "the application sleeps",
        "remove the sleep from the loop, unless it polls or keeps to a rate limit; `gpuwhy diagnose` on the node shows"
        " where it is",
        at_the_line="remove this sleep from the loop, unless it polls or keeps to a rate limit",
    ),
    Pattern.LOCK: Advice(
        "the application waits on a lock or a queue",
        "start what the loop waits for earlier; `gpuwhy diagnose` on the node shows the line",
        at_the_line="start the work that this line waits for one step earlier",
    ),
    Pattern.SHM_FULL: Advice(
        "the loader has stopped, and /dev/shm is full",
        "restart it with a larger /dev/shm (docker run --shm-size, or an emptyDir of medium Memory in a pod)",
        for_servers_too=True,
    ),
    Pattern.PAUSED: Advice(
        "the job is paused",
        "unless its owner or the scheduler meant that, resume it"
        " (`kill -CONT {pid}`, `scontrol resume JOB` or `docker unpause CONTAINER`)",
    ),
    Pattern.ALLOCATED: Advice(
        "the GPU is allocated, but no process uses it", "request fewer GPUs; end the job only if it does no other work"
    ),
    Pattern.LEFT_VRAM: Advice(
        "no job uses the GPU, but its VRAM is still held",
        "`sudo fuser -v /dev/nvidia*` shows who has it open; end those processes only if a killed job has left them",
    ),
    Pattern.SHARED_GPU: Advice(
        "{title}, but processes take turns on it", "give each a GPU of its own, if they must run faster", within=_FED
    ),
    Pattern.LIGHT_LOAD: Advice("a lightly loaded server"),
    Pattern.GPU_FULL: Advice(
        "requests queue for a GPU that is fully used",
        f"add GPUs or replicas, or serve a quantized model, {caveats.OTHER_ANSWERS}",
    ),
    Pattern.KV_CACHE_FULL: Advice(
        "VRAM capacity: the KV cache is full",
        f"add a replica, give the cache any VRAM that is free, or use an FP8 cache, {caveats.OTHER_ANSWERS}",
    ),
    Pattern.SLOTS_FULL: Advice(
        "requests queue for the server's slots, while the GPU could take more",
        f"{caveats.IF_VRAM_ALLOWS}, raise the server's limit on requests or tokens in a batch, or add model instances",
    ),
    Pattern.FRONT_END: Advice(
        "CPU, one full core in the server's front end",
        "run more of the processes that parse, tokenize and stream, or add a replica",
    ),
    Pattern.AT_POWER_CAP: Advice("{title}, and works as fast as its stock power limit allows", within=_FED),
    Pattern.UNFUSED_KERNELS: Advice(
        "{title}, but most of its work is outside the tensor cores",
        "for a higher MFU, fuse its kernels with a compiler (torch.compile, or one jax.jit around the whole step);"
        f" {caveats.TRY_FIRST}",
        within=_FED,
    ),
}
