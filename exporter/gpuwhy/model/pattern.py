"""Lists the patterns. A pattern is a more exact diagnosis within a cause, and has one fix."""

from enum import StrEnum
from typing import NamedTuple

from gpuwhy.model import caveats


class Pattern(StrEnum):
    LAUNCH_OVERHEAD = "launch_overhead"
    LOADING_IN_MAIN = "loading_in_main"
    HOST_SYNC = "host_sync"
    GARBAGE_COLLECTION = "garbage_collection"
    ALLOCATOR_CHURN = "allocator_churn"
    COMPILING = "compiling"
    HOST_COMPUTE = "host_compute"
    FEW_WORKERS = "few_workers"
    NO_FREE_CORES = "no_free_cores"
    WORKER_RESTARTS = "worker_restarts"
    LOADER_THREADS = "loader_threads"
    THREAD_POOLS = "thread_pools"
    DECODER_PROCESSES = "decoder_processes"
    IO_LIMIT = "io_limit"
    SLOW_DEVICE = "slow_device"
    SMALL_FILES = "small_files"
    REMOTE_MOUNT = "remote_mount"
    CHECKPOINT = "checkpoint"
    REMOTE_DATA = "remote_data"
    BLOCKING_CALL = "blocking_call"
    PACKET_LOSS = "packet_loss"
    PAGEABLE_COPIES = "pageable_copies"
    SERIAL_COPIES = "serial_copies"
    DEGRADED_LINK = "degraded_link"
    SLEEP = "sleep"
    LOCK = "lock"
    SHM_FULL = "shm_full"
    PAUSED = "paused"
    ALLOCATED = "allocated"
    SHARED_GPU = "shared_gpu"
    LIGHT_LOAD = "light_load"
    AT_POWER_CAP = "at_power_cap"
    UNFUSED_KERNELS = "unfused_kernels"
    GPU_FULL = "gpu_full"
    KV_CACHE_FULL = "kv_cache_full"
    SLOTS_FULL = "slots_full"
    FRONT_END = "front_end"
    KERNEL_TIME = "kernel_time"
    SPLIT_MODEL = "split_model"
    LEFT_VRAM = "left_vram"
    LONE_RANK = "lone_rank"


class Framework(StrEnum):
    """Names the software that a fix must suit. If a job uses several, the one listed first here counts."""

    SERVER = "server"
    TRAINER = "trainer"
    LIGHTNING = "lightning"
    JAX = "jax"
    PYTORCH = "torch"


class Traits(NamedTuple):
    """Holds the wording of a pattern."""

    title: str
    """Is the verdict's title, in which `{title}` stands for the title that it would have without the pattern."""
    fix: str = ""
    """Gives the fix for a job whose framework is not known, and is empty where nothing needs fixing.

    `{pid}` stands for the job's process. `report/fixes.py` has the fixes for particular frameworks.
    """
    within: str = ""
    """Replaces `{title}` where there is no verdict to take it from, as in an alert."""


_WHERE = "`py-spy dump --nonblocking --pid {pid}`"
_LOADER, _STORAGE = "CPU, in the data loader", "storage I/O"
_COPIES, _FED = "copies over PCIe", "the GPU is fed"
TRAITS = {
    Pattern.LAUNCH_OVERHEAD: Traits(
        "CPU, in launching many tiny kernels",
        # Not mode="reduce-overhead": its CUDA graphs overwrite gradients that are being accumulated.
        f"fuse the kernels with torch.compile, or use a larger batch; {caveats.TRY_FIRST}",
    ),
    Pattern.LOADING_IN_MAIN: Traits(
        "CPU, in loading data on the thread that drives the GPU",
        f"load the data ahead of the step, in worker processes; {caveats.WORKERS}",
    ),
    Pattern.HOST_SYNC: Traits(
        "CPU, in fetching many small results from the GPU",
        "keep values that are only logged on the GPU with .detach(), and fetch them with one torch.stack"
        " every few steps",
    ),
    Pattern.GARBAGE_COLLECTION: Traits(
        "garbage collection in the training loop",
        "call gc.freeze() after loading, and gc.set_threshold(100_000) so that Python collects less often;"
        " check that memory does not grow",
    ),
    Pattern.HOST_COMPUTE: Traits(
        "CPU, in computing on the host while the GPU waits",
        "take this work out of the step: run it on the GPU, in another process, or rarely if it only reports",
    ),
    Pattern.ALLOCATOR_CHURN: Traits(
        "CPU, in freeing VRAM and allocating it again",
        "take torch.cuda.empty_cache() out of the loop; if there is none, or VRAM then runs out,"
        " use smaller batches with gradient accumulation",
    ),
    Pattern.COMPILING: Traits(
        "CPU, in compiling kernels again and again",
        "pad the inputs to a few fixed shapes, and mask the padding; TORCH_LOGS=recompiles shows what triggers it",
    ),
    Pattern.FEW_WORKERS: Traits("{title}", f"add worker processes to the loader; {caveats.WORKERS}", within=_LOADER),
    Pattern.NO_FREE_CORES: Traits(
        "{title}",
        "make preprocessing cheaper: cache decoded samples before any random augmentation, or decode on the GPU;"
        " no core is free for more workers",
        within=_LOADER,
    ),
    Pattern.WORKER_RESTARTS: Traits(
        "{title}, whose workers are often replaced",
        f"keep the workers between epochs; {caveats.KEPT_WORKERS}",
        within=_LOADER,
    ),
    Pattern.LOADER_THREADS: Traits(
        "{title}, whose threads share one core",
        f"load in worker processes instead of threads; {caveats.WORKERS}",
        within=_LOADER,
    ),
    Pattern.THREAD_POOLS: Traits(
        "{title}, whose thread pools crowd each other",
        "give each worker one thread: start the job with OMP_NUM_THREADS=1, which limits its main process too",
        within=_LOADER,
    ),
    Pattern.DECODER_PROCESSES: Traits(
        "{title}, which starts a process for each sample",
        "decode with a library inside the worker, or decode the data set once beforehand",
        within=_LOADER,
    ),
    Pattern.KERNEL_TIME: Traits(
        "{title}, whose time is mostly the Linux kernel's",
        "look for page faults, copies or many small system calls; `sudo perf top` shows the kernel's busiest functions",
        within=_LOADER,
    ),
    Pattern.SPLIT_MODEL: Traits(
        "the model is split over GPUs that wait for each other",
        "if the model fits one GPU, give each GPU a whole copy; otherwise use tensor parallelism, or a pipeline with"
        f" several batches in flight; {caveats.TRY_FIRST}",
    ),
    Pattern.LONE_RANK: Traits(
        "one rank works alone while the others wait",
        "spread what that rank does alone, such as an evaluation, over all ranks;"
        " no two may write the same file or count the same sample",
    ),
    Pattern.IO_LIMIT: Traits(
        "{title}, held by an I/O limit", "raise the job's I/O limit; a faster disk will not help", within=_STORAGE
    ),
    Pattern.SLOW_DEVICE: Traits(
        "{title}, on a slow or crowded device", f"use faster local NVMe, but {caveats.LOCAL_DISK}", within=_STORAGE
    ),
    Pattern.SMALL_FILES: Traits(
        "{title}, of many small files",
        f"pack the samples into large shards (WebDataset, Parquet, TFRecord); {caveats.SHARDS}",
        within=_STORAGE,
    ),
    Pattern.REMOTE_MOUNT: Traits(
        "{title}, on a remote file system",
        f"work on local NVMe while the job runs, but {caveats.LOCAL_DISK}",
        within=_STORAGE,
    ),
    Pattern.CHECKPOINT: Traits(
        "saving checkpoints",
        # Not async_save: torch.load cannot read its files, and it raises in a process group that has only NCCL.
        f"save to faster storage, or less often; {caveats.RARER_SAVES}",
    ),
    Pattern.REMOTE_DATA: Traits(
        "network, in fetching the data",
        "fetch more in parallel, or cache the data set on local NVMe;"
        " iperf3 shows whether the network or the peer is slow",
    ),
    Pattern.BLOCKING_CALL: Traits(
        "network, a blocking call in the loop",
        "unless the loop needs its answer, make the call from a background thread or less often",
    ),
    Pattern.PACKET_LOSS: Traits("network, losing packets", "find the peer with `ss -tip` and the lossy hop with `mtr`"),
    Pattern.PAGEABLE_COPIES: Traits(
        "{title}, from memory that is not pinned",
        "pin each buffer once (tensor.pin_memory()); with non_blocking=True, neither read nor refill it"
        " until its copy has ended",
        within=_COPIES,
    ),
    Pattern.SERIAL_COPIES: Traits(
        "{title}, during which the GPU does not compute",
        "copy the next batch on a second CUDA stream while this one computes;"
        " without wait_stream() and record_stream(), that corrupts batches",
        within=_COPIES,
    ),
    Pattern.DEGRADED_LINK: Traits(
        "{title}, on a degraded link",
        "drain the node and power it off, then reseat the card and its riser",
        within=_COPIES,
    ),
    Pattern.SLEEP: Traits(
        "the application sleeps",
        f"remove the sleep from the loop, unless it polls or keeps to a rate limit; {_WHERE} shows where it is",
    ),
    Pattern.LOCK: Traits(
        "the application waits on a lock or a queue", f"find what it waits for with {_WHERE}, and do that ahead of time"
    ),
    Pattern.SHM_FULL: Traits(
        "the loader has stopped, and /dev/shm is full",
        "restart it with a larger /dev/shm (docker run --shm-size, or an emptyDir of medium Memory in a pod)",
    ),
    Pattern.PAUSED: Traits(
        "the job is paused",
        "unless its owner or the scheduler meant that, resume it"
        " (`kill -CONT {pid}`, `scontrol resume JOB` or `docker unpause CONTAINER`)",
    ),
    Pattern.ALLOCATED: Traits(
        "the GPU is allocated, but no process uses it", "request fewer GPUs; end the job only if it does no other work"
    ),
    Pattern.LEFT_VRAM: Traits(
        "no job uses the GPU, but its VRAM is still held",
        "`sudo fuser -v /dev/nvidia*` shows who has it open; end those processes only if a killed job has left them",
    ),
    Pattern.SHARED_GPU: Traits(
        "{title}, but processes take turns on it", "give each a GPU of its own, if they must run faster", within=_FED
    ),
    Pattern.LIGHT_LOAD: Traits("a lightly loaded server"),
    Pattern.GPU_FULL: Traits(
        "requests queue for a GPU that is fully used",
        f"add GPUs or replicas, or serve a quantized model, {caveats.OTHER_ANSWERS}",
    ),
    Pattern.KV_CACHE_FULL: Traits(
        "VRAM capacity: the KV cache is full",
        f"add a replica, give the cache any VRAM that is free, or use an FP8 cache, {caveats.OTHER_ANSWERS}",
    ),
    Pattern.SLOTS_FULL: Traits(
        "requests queue for the server's slots, while the GPU could take more",
        f"{caveats.IF_VRAM_ALLOWS}, raise the server's limit on requests or tokens in a batch, or add model instances",
    ),
    Pattern.FRONT_END: Traits(
        "CPU, one full core in the server's front end",
        "run more of the processes that parse, tokenize and stream, or add a replica",
    ),
    Pattern.AT_POWER_CAP: Traits("{title}, and works as fast as its stock power limit allows", within=_FED),
    Pattern.UNFUSED_KERNELS: Traits(
        "{title}, but most of its work is outside the tensor cores",
        "for a higher MFU, fuse its kernels with a compiler (torch.compile, or one jax.jit around the whole step);"
        f" {caveats.TRY_FIRST}",
        within=_FED,
    ),
}
