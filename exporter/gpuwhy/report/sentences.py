"""Turns each kind of evidence into the line that users read.

The lines stand under a verdict's title. Those for blind spots follow "Cannot see", and those for causes that were
checked follow "Ruled out".
"""

from collections.abc import Callable
from typing import Any

from gpuwhy.catalogue.libraries import LIBRARIES
from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import BlindSpot, Evidence, Use
from gpuwhy.diagnosis.verdict import SlowRank
from gpuwhy.model.inference import NoMetricsReason
from gpuwhy.model.stacks import Frame, StackFailure
from gpuwhy.report.advice import advice
from gpuwhy.text import counted, percent, size

_ACTIVITIES = {
    Use.COMPUTING: "computing",
    Use.QUEUED: "ready to run but waiting for a CPU",
    Use.SWAPPING: "paging",
    Use.THRASHING: "reclaiming memory or reading evicted pages",
    Use.READING: "blocked on reads",
    Use.WRITING: "blocked on writes",
    Use.SAVING: "writing files",
    Use.ON_TCP: "waiting on TCP",
    Use.SERVING: "waiting for requests",
    Use.ON_A_LOCK: "waiting on a lock",
    Use.SLEEPING: "sleeping",
    Use.STOPPED: "stopped",
    Use.ON_A_HANDOFF: "waiting on a pipe, a queue or a device",
}
_MOST_NAMED = 4
_REPORTED = {"data_wait": "waiting for data", "copy": "copying to the GPU", "checkpoint": "saving checkpoints"}
_PERMISSION = "run gpuwhy as root, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
_BLIND_SPOTS = {
    BlindSpot.THREADS: "the job's threads; the `jobs` collector is off or failing",
    BlindSpot.PROCESS_LIST: "which process uses the GPU; in a container, share the host's PID namespace",
    BlindSpot.DEVICE_USERS: f"who has the device open; share the host's PID namespace, and {_PERMISSION}",
    BlindSpot.WAITS: f"what sleeping threads wait for, such as the network or FUSE; {_PERMISSION}",
    BlindSpot.KERNEL_WAITS: "what some threads wait for in the kernel; they do no I/O meanwhile",
    BlindSpot.MPS_CLIENTS: "the clients of the MPS daemon, which is the only process that the driver lists",
    BlindSpot.POLLED_DESCRIPTORS: f"which sockets and pipes threads poll; {_PERMISSION}",
    BlindSpot.JOB_IO: f"the job's own I/O; {_PERMISSION}",
    BlindSpot.LIMITS: "the job's limits; run gpuwhy in the host's cgroup namespace",
    BlindSpot.RUN_QUEUE: "time spent waiting for a CPU; the kernel lacks schedstat",
    BlindSpot.UNITS: "how well the kernels fill the GPU; that needs Hopper or newer, or dcgm-exporter",
    BlindSpot.COLLECTIVES: "whether it waits for another rank in a collective, which looks the same",
    BlindSpot.OTHER_NODES: "the ranks on other nodes; `gpuwhy job ID --prometheus URL` compares them all",
    BlindSpot.REPORTS: "the job's own reports, which are lost while someone floods the client socket",
    BlindSpot.QUEUE: "whether requests queue, since the server publishes no queue; a newer version may",
    BlindSpot.OWN_ERROR: "the cause, since gpuwhy itself failed on this GPU; its log says where",
    BlindSpot.STACKS: "the job's code: stacks are off; use `gpuwhy run`, or start the exporter with --collector.stacks",
    BlindSpot.SOURCE: "the text of these lines; the file is gone, has changed, or cannot be read by the job's user",
    BlindSpot.THREADS_IN_STACKS: "the job's code: the threads at fault are not among those sampled, or run no Python",
}
_STACK_FAILURES = {
    None: "its stacks have not been sampled yet",
    StackFailure.NO_PY_SPY: "py-spy is not installed; `pip install py-spy` beside gpuwhy",
    StackFailure.DENIED: f"gpuwhy may not read this process; start it with `gpuwhy run`, or {_PERMISSION}",
    StackFailure.NOT_PYTHON: "the process does not seem to run Python",
    StackFailure.UNKNOWN_PYTHON: "py-spy cannot read its version of Python, such as a free-threaded 3.13; a newer"
    " py-spy may",
    StackFailure.OTHER_NAMESPACE: "in a container, share the host's PID namespace",
    StackFailure.ENDED: "the process ended while it was sampled",
    StackFailure.FAILED: "py-spy failed on it, or passed its limit of time or memory",
}

_METRICS_ON = {each.name: each.metrics_on for each in LIBRARIES}


def sentence(evidence: Evidence) -> str:
    return SENTENCES[type(evidence)](evidence)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms"


def _units(it: e.Units) -> str:
    shares = {"SMs": it.sm, "tensor cores": it.tensor, "VRAM bandwidth": it.dram}
    return "in use: " + ", ".join(f"{name} {percent(share)}" for name, share in shares.items() if share is not None)


def _heat(it: e.Heat) -> str:
    sensors = "".join(f"; {sensor} at {value:.0f} C" for sensor, value in it.celsius.items())
    return f"heat throttles it {percent(it.share)} of the time{sensors}"


def _power(it: e.PowerLimit) -> str:
    stock = f", below its stock {it.stock_watts:.0f} W" if it.stock_watts else ""
    return f"it is held at its power limit {percent(it.share)} of the time: {it.watts:.0f} W{stock}"


def _not_throttled(it: e.NotThrottled) -> str:
    if it.has_application_clocks:
        return "the driver says that an application clock is set; it flags neither heat nor power"
    return "the driver flags neither heat nor power"


def _sharers(it: e.SharingProcesses) -> str:
    names = [f"{pid}" if busy is None else f"{pid} ({percent(busy)})" for pid, busy in it.busy_by_pid.items()]
    return f"processes {', '.join(names[:_MOST_NAMED])}{' and more' * (len(names) > _MOST_NAMED)} all use it"


def _left_vram(it: e.VramIsLeft) -> str:
    who = f"; its device is open in process {', '.join(map(str, it.pids))}" if it.pids else ""
    return f"{size(it.used_bytes)} of its {size(it.size_bytes)} of VRAM is in use, but by no job{who}"


def _copies(it: e.Copies) -> str:
    if it.is_pageable:
        return f"copying {size(it.rate)}/s over PCIe from unpinned memory takes about {percent(it.share)} of the time"
    share = "nearly all" if it.share > 0.95 else f"at least {percent(it.share)}"
    return f"copying {size(it.rate)}/s over PCIe takes {share} of the time"


def _on_cpu(it: e.OnCpu) -> str:
    return (
        f"the main thread is on a CPU {percent(it.share)} of the time: at least {percent(it.own_work)} is real work,"
        " and the rest may be busy-waiting for the GPU"
    )


def _remote(it: e.RemoteWaits) -> str:
    if it.mountpoint:
        return f"the threads wait for files on {it.mountpoint}, a remote or FUSE mount"
    return "the waits are in NFS, Lustre, Ceph or FUSE, where iowait does not show them"


def _link(it: e.PcieLink) -> str:
    possible = f", of a possible generation {it.possible[0]:g} x{it.possible[1]:g}" if it.possible else ""
    return f"the link runs at generation {it.generation:g} x{it.lanes:g}{possible}"


def _numa(it: e.FarNumaNode) -> str:
    if it.memory_share is None:
        return f"the GPU is on NUMA node {it.node}, and the job may run only on other nodes"
    return f"the GPU is on NUMA node {it.node}, which holds {percent(it.memory_share)} of the job's memory"


def _who_is(is_main: bool) -> str:
    return "the main thread is" if is_main else "workers are"


def _threads(it: e.ThreadsSpend) -> str:
    return f"{_who_is(it.is_main)} {_ACTIVITIES[it.use]} {percent(it.share)} of the time"


def _workers(it: e.Workers) -> str:
    if not it.count:
        return f"{it.free_cores:.1f} cores are free for workers"
    room = "" if it.free_cores is None else f", with {it.free_cores:.1f} cores free for the job"
    return f"{counted(it.count, 'worker')} at work{room}"


def _inactive_swap(it: e.SwapIsInactive) -> str:
    if not it.used_bytes:
        return "swap (none used)"
    return f"swap ({size(it.used_bytes)} used, {'not by these threads' if it.swap_in_rate else 'no traffic'})"


def _disk(it: e.BusiestDisk) -> str:
    disk, operation = it.disk, it.operation
    return (
        f"the busiest device, {disk.device}, {operation}s {size(disk.bytes_per_second.get(operation, 0))}/s"
        f" at {_milliseconds(disk.latency_seconds[operation])} each, with {disk.queue_depth or 0:.1f} in its queue"
    )


def _io_limit(it: e.AtIoLimit) -> str:
    def amount(value: float) -> str:
        return f"{size(value)}/s" if it.limit.unit == "bytes" else f"{value:,.0f} operations/s"

    doing = "writing" if it.limit.operation == "write" else "reading"
    text = f"{doing} {amount(it.rate)}; the cgroup allows {amount(it.limit.per_second)} on {it.limit.device}"
    if it.latency is None:
        return text
    return (
        f"{text}, and the device itself is {'slow too' if it.is_slow else 'fine'} ({_milliseconds(it.latency)} latency)"
    )


def _server(it: e.BusiestServer) -> str:
    server = it.server
    calls = [
        f"{server.operations_per_second[kind]:,.0f} {kind} calls a second at {_milliseconds(seconds)}"
        for kind in (it.operation, "metadata")
        if (seconds := server.latency_seconds.get(kind)) is not None
    ]
    moved = f" ({size(rate)}/s)" if (rate := server.bytes_per_second.get(it.operation)) else ""
    which = "their" if it.is_their_own else "the busiest"
    return f"{which} file server, {server.device}, answers {' and '.join(calls)}{moved}"


def _tcp_loss(it: e.TcpLoss) -> str:
    signs = {
        "of incoming TCP segments are out of order": it.out_of_order,
        "of outgoing TCP segments are retransmitted": it.repeated,
    }
    return ", and ".join(f"{percent(share)} {sign}" for sign, share in signs.items() if share)


def _slow_rank(it: SlowRank) -> str:
    verdict, finding = it.verdict, it.verdict.finding
    lost = percent(verdict.share_of(finding))
    return f"GPU {verdict.gpu.gpu} loses {lost} to {finding.cause}: {advice(verdict, finding).title}"


def _call(frame: Frame) -> str:
    return f"{frame.function.rpartition('<locals>.')[2]} ({frame.file})"


def where(frame: Frame | None, call: Frame | None) -> str:
    """Describes a place in the job's code: its own line, the library call that it is in, or both."""
    line = f"at {frame.file.rpartition('/')[2]}:{frame.line} in {frame.name}" if frame else ""
    return ", ".join(filter(None, (line, f"inside {_call(call)}" if call else "")))


def _ranks(it: e.RanksStandAt) -> str:
    who = f"the ranks on GPUs {', '.join(map(str, it.gpus))} are" if it.gpus[1:] else f"the rank on GPU {it.gpus[0]} is"
    return f"{who} {where(it.frame, it.call)}"


def _missing_rank(it: e.MissingRank) -> str:
    return (
        f"process {it.pid} on GPU {it.other_gpu} {'is stopped' if it.is_stopped else 'has not reached the collective'}"
    )


SENTENCES: dict[type[Evidence], Callable[[Any], str]] = {
    # The GPU.
    e.Busy: lambda it: f"busy {percent(it.share)} of the time",
    e.Units: _units,
    e.Fp32Units: lambda it: f"the FP32 units are active {percent(it.share)} of the time",
    e.LowClock: lambda it: f"its clock is {percent(it.loss)} below the rated {it.rated_hertz / 1e6:.0f} MHz",
    e.Heat: _heat,
    e.PowerLimit: _power,
    e.PowerBrake: lambda it: f"the hardware's power brake slows it {percent(it.share)} of the time",
    e.NotThrottled: _not_throttled,
    e.SharingProcesses: _sharers,
    e.VramIsLeft: _left_vram,
    e.TinyKernels: lambda it: f"while a kernel runs, it uses {percent(it.sms_in_use)} of the SMs",
    e.VramSwings: lambda it: (
        f"VRAM use drops sharply in {percent(it.share_of_readings)} of the readings,"
        f" and the main thread is in the Linux kernel {percent(it.in_kernel)} of the time"
    ),
    e.Copies: _copies,
    e.CopiesCountAsBusy: lambda it: (
        f"its utilization of {percent(it.utilization)} includes copies; kernels run {percent(it.computing)} of the time"
    ),
    e.CopiesFromTheGpu: lambda it: f"{size(it.rate)}/s are copied from the GPU",
    e.PcieLink: _link,
    e.LinkIsDegraded: lambda it: "the link is degraded",
    e.LinkReplays: lambda it: f"{it.rate:.1f} PCIe packets a second are retransmitted",
    e.FarNumaNode: _numa,
    # The job's threads, and their CPUs.
    e.ThreadsSpend: _threads,
    e.OnCpu: _on_cpu,
    e.InKernel: lambda it: f"{percent(it.share)} of that CPU time is the Linux kernel's",
    e.ReadsItsData: lambda it: f"it makes {it.calls:,.0f} reads a second itself, and the job has no loader workers",
    e.PipedTo: lambda it: f"the wait goes through a pipe to {it.program}",
    e.Compilers: lambda it: f"the job runs compilers: {', '.join(it.names)}",
    e.BehindOwnThreads: lambda it: (
        f"for another {percent(it.share)} of the time, they wait for cores that the job's own threads occupy"
    ),
    e.ThreadPools: lambda it: f"{it.threads} busy threads share {counted(it.cores, 'core')}",
    e.BriefChildren: lambda it: f"child processes that live for less than a second use {it.cores:.1f} cores",
    e.WorkersWithoutData: lambda it: f"the stream has no work for {it.count} of the {it.in_all} workers",
    e.WorkersReplaced: lambda it: f"the loader went through {it.count} processes while gpuwhy watched",
    e.NoStepsYet: lambda it: f"the job took the GPU {it.seconds:.0f} s ago, and has not begun steady work",
    e.Frozen: lambda it: "the job's cgroup is frozen",
    e.OtherThreads: lambda it: f"the busiest other threads have work {percent(it.share)} of the time",
    e.SpinningThreads: lambda it: (
        f"{counted(it.count, 'thread')} never sleep{'s' * (it.count == 1)}, and may just be polling"
    ),
    e.Workers: _workers,
    e.GlobalLock: lambda it: f"{it.threads} loader threads take turns on one core, as under Python's GIL",
    e.Throttled: lambda it: (
        f"the cgroup allows {round(it.cores, 2):g} core{'s' * (round(it.cores, 2) != 1)},"
        f" and the job hit that quota in {percent(it.share_of_periods)} of the scheduling periods"
    ),
    e.Confined: lambda it: (
        f"the job may use only {counted(it.cores, 'core')} ({percent(it.busy)} busy),"
        f" while {it.idle_cores:.1f} other cores are idle"
    ),
    e.BusyCores: lambda it: (
        f"the job may use {counted(it.cores, 'core')} ({percent(it.busy)} busy), but gets only {it.used_cores:.1f}"
    ),
    e.Reported: lambda it: f"the job reports {percent(it.share)} of its time {_REPORTED[it.what]}",
    # The job's code.
    e.InCall: lambda it: f"{_who_is(it.is_main)} inside {_call(it.call)} {percent(it.share)} of the time",
    e.InTheModel: lambda it: f"the main thread is inside the model's own calls {percent(it.share)} of the time",
    e.StandsAt: lambda it: f"the main thread is mostly {where(it.frame, it.call)}",
    e.RanksStandAt: _ranks,
    # Memory.
    e.Swapping: lambda it: (
        f"{it.faults:,.0f} major faults a second; {size(it.swapped_bytes)} of the process is in swap,"
        f" and the host swaps in {size(it.swap_in_rate)}/s"
    ),
    e.SwapIsInactive: _inactive_swap,
    e.SharedMemory: lambda it: (
        f"its /dev/shm, through which workers pass batches, has {size(it.used_bytes)} of {size(it.size_bytes)} in use"
    ),
    e.MemoryStalls: lambda it: f"the job's cgroup stalls on memory {percent(it.share)} of the time",
    e.AtMemoryLimit: lambda it: (
        f"the job is at its memory limit of {size(it.limit)} and rereads {it.refaults:,.0f} evicted pages a second,"
        f" while the host has {size(it.available_bytes)} available"
    ),
    # Storage.
    e.JobIo: lambda it: f"the job {it.operation}s {size(it.rate)}/s",
    e.BusiestDisk: _disk,
    e.SmallReads: lambda it: f"{it.calls:,.0f} reads a second, of {size(it.bytes_each)} each",
    e.AtIoLimit: _io_limit,
    e.BusiestServer: _server,
    e.RepeatedCalls: lambda it: f"{it.rate:.1f} calls a second to the server are retransmitted",
    e.StuckMount: lambda it: f"{it.mountpoint} does not answer",
    e.LostServers: lambda it: f"{it.device} has lost {counted(it.count, 'server')}",
    e.RemoteWaits: _remote,
    # The network.
    e.TcpTraffic: lambda it: f"the job's network namespace receives {size(it.rate)}/s",
    e.TcpLoss: _tcp_loss,
    e.FullLink: lambda it: f"{it.device} runs at {percent(it.share)} of its speed",
    e.LostNvlinks: lambda it: f"it has lost {counted(it.count, 'NVLink')}",
    e.NvlinkErrors: lambda it: f"its NVLinks have {it.rate:,.0f} errors a second",
    e.FabricState: lambda it: f"the NVSwitch fabric is {it.state}",
    e.PortLoss: lambda it: f"{it.device} port {it.port} has {it.rate:,.0f} drops or retransmissions a second",
    e.PortPaused: lambda it: f"the switch pauses {it.device} port {it.port} {percent(it.share)} of the time",
    e.PortDown: lambda it: f"{it.device} port {it.port} has lost its link",
    # Inference servers.
    e.NoRequests: lambda it: f"{it.server} has no request",
    e.Queue: lambda it: f"{it.requests:.0f} requests wait in {it.server}",
    e.RequestSlots: lambda it: f"it works on {it.requests:.0f} requests at a time, however many wait",
    e.FrontEnd: lambda it: f"the thread of {it.server} that takes the requests uses {percent(it.share)} of a core",
    e.SilentServer: lambda it: (
        f"the queue of {it.server}, since "
        + {
            NoMetricsReason.METRICS_OFF: f"its metrics are off; {_METRICS_ON.get(it.engine, '')}",
            NoMetricsReason.NO_LISTENER: "it does not listen on that port where gpuwhy can reach it;"
            " see inference.servers",
            NoMetricsReason.NO_PORT: "no port is seen for its metrics; under Dynamo, set DYN_SYSTEM_PORT, and if"
            " gpuwhy may not read its environment, list it in inference.servers",
            NoMetricsReason.SLEEPS: "scraping it would keep it from sleeping;"
            " list it in inference.servers to scrape it anyway",
            NoMetricsReason.NO_ANSWER: "its metrics cannot be read; the exporter's log says why",
        }[it.silence]
    ),
    e.CacheUse: lambda it: f"the cache of {it.server} is {percent(it.share)} full",
    e.Preemptions: lambda it: f"{it.rate:.2g} requests a second are preempted",
    # The ranks of a job.
    e.DoesNothing: lambda it: f"it looks {percent(it.busy)} busy, but neither computes nor moves data",
    e.EmptySms: lambda it: f"it looks {percent(it.busy)} busy, but its SMs work {percent(it.sm)} of the time",
    e.LowPower: lambda it: (
        f"it looks {percent(it.busy)} busy, but draws {percent(it.share_of_limit)} of its power limit"
    ),
    e.WaitsForNoResource: lambda it: (
        f"the main thread waits {percent(it.share)} of the time, but not for any resource of this host"
    ),
    e.BelowItsPace: lambda it: (
        f"it looks {percent(it.busy)} busy, but gets only {percent(it.ratio)} of its usual work done"
    ),
    e.DoesNoMore: lambda it: f"it looks {percent(it.busy)} busy, but gets no more work done than GPU {it.other_gpu}",
    SlowRank: _slow_rank,
    e.GoesOnAlone: lambda it: f"GPU {it.other_gpu} keeps working on its own",
    e.TakesTurns: lambda it: (
        f"one process drives GPUs {', '.join(map(str, it.gpus))}, whose busy shares add up to {percent(it.busy)}"
    ),
    e.NoWorkFor: lambda it: f"no progress for {it.seconds:.0f} s; after {it.hang_after:g} s, that counts as a hang",
    e.NoSteps: lambda it: f"it has reported no step for {it.seconds:.0f} s",
    e.MissingRank: _missing_rank,
    # What cannot be seen, and what is ruled out.
    e.Unseen: lambda it: _BLIND_SPOTS[it.what],
    e.UnseenStacks: lambda it: f"the job's code: {_STACK_FAILURES[it.trouble]}",
    e.HiddenProcess: lambda it: (
        f"process {it.pid}, which lies outside this container or is hidden by hidepid; an exporter needs the host's"
        " PID namespace, and hidepid's gid= group"
    ),
    e.BlockedProcess: lambda it: (
        f"process {it.pid}; reading its files in /proc blocks, as it does when a process hangs on a dead mount"
    ),
    e.UnwatchedProcesses: lambda it: (
        f"{it.count} of its {it.in_all} processes; only those that hold the most VRAM are watched"
    ),
    e.UnseenLatency: lambda it: f"the latency of {it.mountpoint} ({it.fstype}): {it.reason}",
    e.NotWaitedFor: lambda it: ("local " if it.is_only_local else "") + it.subsystem.replace("cpu", "CPU"),
}
