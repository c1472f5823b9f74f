"""Defines the evidence for a finding. Its sentence in `report/sentences.py` says what each field means.

A `share` or `busy` is from 0 to 1. A `rate` is for each second, and counts bytes where it describes traffic.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import dataclass_transform

from gpuwhy.model.inference import NoMetricsReason
from gpuwhy.model.job import IoLimit
from gpuwhy.model.stacks import Frame, StackFailure
from gpuwhy.signals.storage import StorageSignals


@dataclass_transform(frozen_default=True)
class Evidence:
    """Makes each of its subclasses a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Use(Enum):
    # The GPU is busy.
    KERNELS = auto()
    LOW_CLOCK = auto()
    FED = auto()  # Its kernels, with the little idle time between them.
    # A thread is at work.
    COMPUTING = auto()
    QUEUED = auto()
    SWAPPING = auto()
    THRASHING = auto()
    READING = auto()
    WRITING = auto()
    SAVING = auto()
    COPYING = auto()
    ON_TCP = auto()
    FRONT_END = auto()
    # The main thread rests.
    ON_A_LOCK = auto()
    SLEEPING = auto()
    STOPPED = auto()
    ON_A_HANDOFF = auto()
    SERVING = auto()
    NO_WORK = auto()
    # It cannot be told.
    UNSEEN = auto()
    WORKING_OR_SPINNING = auto()
    FETCHING_RESULTS = auto()  # Much data comes from the GPU, to be saved or processed.
    UNWATCHED = auto()
    UNEXPLAINED = auto()


# Evidence on the GPU.


class Busy(Evidence):
    share: float


class Units(Evidence):
    sm: float | None
    tensor: float | None
    dram: float | None


class Fp32Units(Evidence):
    share: float


class LowClock(Evidence):
    loss: float
    rated_hertz: float


class Heat(Evidence):
    share: float
    celsius: dict[str, float]


class PowerLimit(Evidence):
    share: float
    watts: float
    stock_watts: float | None


class PowerBrake(Evidence):
    share: float


class NotThrottled(Evidence):
    has_application_clocks: bool


class SharingProcesses(Evidence):
    busy_by_pid: dict[int, float | None]


class VramIsLeft(Evidence):
    used_bytes: int
    size_bytes: int
    pids: tuple[int, ...]


class TinyKernels(Evidence):
    sms_in_use: float


class VramSwings(Evidence):
    share_of_readings: float
    in_kernel: float


class Copies(Evidence):
    rate: float
    share: float
    is_pageable: bool


class CopiesCountAsBusy(Evidence):
    utilization: float
    computing: float


class CopiesFromTheGpu(Evidence):
    rate: float


class PcieLink(Evidence):
    generation: float
    lanes: float
    possible: tuple[float, float] | None
    """For a degraded link, these are the generation and width that it should have."""


class LinkIsDegraded(Evidence):
    pass


class LinkReplays(Evidence):
    rate: float


class FarNumaNode(Evidence):
    node: int | None
    memory_share: float | None
    """This share of the job's memory is on the GPU's node. It is None if the job's CPUs are far instead."""


# Evidence on the job's threads and their CPUs.


class ThreadsSpend(Evidence):
    is_main: bool
    use: Use
    share: float


class OnCpu(Evidence):
    """The main thread is on a CPU for `share` of the time. What exceeds `own_work` may be spinning for the GPU."""

    share: float
    own_work: float


class InKernel(Evidence):
    share: float


class ReadsItsData(Evidence):
    calls: float


class PipedTo(Evidence):
    program: str


class Compilers(Evidence):
    names: tuple[str, ...]


class BehindOwnThreads(Evidence):
    share: float


class ThreadPools(Evidence):
    threads: int
    cores: int


class BriefChildren(Evidence):
    cores: float


class WorkersReplaced(Evidence):
    count: int


class WorkersWithoutData(Evidence):
    count: int
    in_all: int


class NoStepsYet(Evidence):
    seconds: float


class Frozen(Evidence):
    """The job's cgroup is frozen."""


class OtherThreads(Evidence):
    share: float


class SpinningThreads(Evidence):
    count: int


class Workers(Evidence):
    count: int
    free_cores: float | None


class GlobalLock(Evidence):
    threads: int


class Throttled(Evidence):
    cores: float
    share_of_periods: float


class Confined(Evidence):
    cores: int
    busy: float
    idle_cores: float


class BusyCores(Evidence):
    cores: int
    busy: float
    used_cores: float


class Reported(Evidence):
    what: str
    share: float


# Evidence on the job's code.


class InCall(Evidence):
    is_main: bool
    call: Frame
    share: float


class InTheModel(Evidence):
    share: float


class StandsAt(Evidence):
    """The main thread is mostly at this line, which is not blamed for anything."""

    frame: Frame
    call: Frame | None


class RanksStandAt(Evidence):
    gpus: tuple[int, ...]
    frame: Frame | None
    call: Frame | None


# Evidence on memory.


class Swapping(Evidence):
    faults: float
    swapped_bytes: int
    swap_in_rate: float
    reached_limit: int | None


class SwapIsInactive(Evidence):
    used_bytes: int
    swap_in_rate: float


class SharedMemory(Evidence):
    used_bytes: int
    size_bytes: int


class MemoryStalls(Evidence):
    share: float


class AtMemoryLimit(Evidence):
    limit: int
    refaults: float
    available_bytes: int


# Evidence on storage.


class JobIo(Evidence):
    operation: str
    rate: float


class BusiestDisk(Evidence):
    disk: StorageSignals
    operation: str
    is_crowded: bool
    """This is true if the device is slow and most of its traffic is not the job's."""


class SmallReads(Evidence):
    calls: float
    bytes_each: float


class AtIoLimit(Evidence):
    limit: IoLimit
    rate: float
    latency: float | None
    is_slow: bool


class BusiestServer(Evidence):
    server: StorageSignals
    operation: str
    is_slow: bool
    is_their_own: bool = False


class RepeatedCalls(Evidence):
    rate: float


class StuckMount(Evidence):
    mountpoint: str


class LostServers(Evidence):
    device: str
    count: int


class RemoteWaits(Evidence):
    mountpoint: str | None


# Evidence on the network.


class TcpTraffic(Evidence):
    rate: float


class TcpLoss(Evidence):
    out_of_order: float
    repeated: float


class FullLink(Evidence):
    device: str
    share: float


class LostNvlinks(Evidence):
    count: int


class NvlinkErrors(Evidence):
    rate: float


class FabricState(Evidence):
    state: str


class PortLoss(Evidence):
    device: str
    port: str
    rate: float


class PortPaused(Evidence):
    device: str
    port: str
    interface: str
    share: float


class PortDown(Evidence):
    device: str
    port: str


# Evidence on inference servers.


class NoRequests(Evidence):
    server: str


class Queue(Evidence):
    server: str
    requests: float


class RequestSlots(Evidence):
    requests: float


class FrontEnd(Evidence):
    server: str
    share: float


class SilentServer(Evidence):
    server: str
    engine: str
    silence: NoMetricsReason


class CacheUse(Evidence):
    server: str
    share: float


class Preemptions(Evidence):
    rate: float


# Evidence on the ranks of a job.


class DoesNothing(Evidence):
    busy: float


class EmptySms(Evidence):
    busy: float
    sm: float


class LowPower(Evidence):
    busy: float
    share_of_limit: float


class WaitsForNoResource(Evidence):
    share: float


class BelowItsPace(Evidence):
    busy: float
    ratio: float


class DoesNoMore(Evidence):
    busy: float
    other_gpu: int


class GoesOnAlone(Evidence):
    other_gpu: int


class TakesTurns(Evidence):
    gpus: tuple[int, ...]
    busy: float


class NoWorkFor(Evidence):
    seconds: float
    hang_after: float


class NoSteps(Evidence):
    seconds: float


class MissingRank(Evidence):
    pid: int
    other_gpu: int
    is_stopped: bool


# Evidence on what cannot be seen, and on what is ruled out.


class Unseen(Evidence):
    what: "BlindSpot"


class BlindSpot(Enum):
    THREADS = auto()
    PROCESS_LIST = auto()
    DEVICE_USERS = auto()
    MPS_CLIENTS = auto()
    WAITS = auto()
    KERNEL_WAITS = auto()
    POLLED_DESCRIPTORS = auto()
    JOB_IO = auto()
    LIMITS = auto()
    RUN_QUEUE = auto()
    UNITS = auto()
    COLLECTIVES = auto()
    OTHER_NODES = auto()
    REPORTS = auto()
    QUEUE = auto()
    OWN_ERROR = auto()
    STACKS = auto()
    SOURCE = auto()
    THREADS_IN_STACKS = auto()


class UnseenStacks(Evidence):
    trouble: StackFailure | None
    """This says why sampling failed. It is None until the first burst of samples has ended."""


class HiddenProcess(Evidence):
    pid: int


class BlockedProcess(Evidence):
    pid: int


class UnwatchedProcesses(Evidence):
    count: int
    in_all: int


class UnseenLatency(Evidence):
    mountpoint: str
    fstype: str
    reason: str


class NotWaitedFor(Evidence):
    subsystem: str
    is_only_local: bool = False
    """This is true if some waits could not be seen, so that only local storage is ruled out."""
