"""What goes wrong in the simulated day, and the one notification that each incident should bring. Times are minutes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

ALL = tuple(range(8))


@dataclass(frozen=True)
class Job:
    workload: str
    user: str
    nodes: tuple
    state: Callable
    """The name of a GPU's state, from the minutes since the incident began, its node and its number.

    None stands for a job that has not begun or has ended. With a pair, the second part replaces the workload.
    """
    gpus: tuple = (0,)

    def rank(self, node, gpu):
        """Its number, and how many there are."""
        return self.nodes.index(node) * len(self.gpus) + self.gpus.index(gpu), len(self.nodes) * len(self.gpus)


@dataclass(frozen=True)
class Incident:
    name: str
    starts: int
    lasts: int
    jobs: tuple = ()
    series: Callable = lambda minute, node, began: ()
    """Further samples of a node, which replace any with the same name and labels. `began` is a Unix time."""
    is_down: Callable = lambda minute, node: False
    receiver: str | None = "ticket"
    """None where nobody should hear of it."""
    labels: dict = field(default_factory=dict)
    """Those by which its notifications are known."""
    says: tuple = ()
    within: float = math.inf
    """Its notification must have come by this minute."""


def until(minutes, faulty, then="gpt2"):
    """The job goes on for 40 minutes after its fault has been mended."""
    return lambda minute, *_: None if not 0 <= minute < minutes + 40 else faulty if minute < minutes else then


def in_turns(minutes, *stretches):
    """Each stretch is a state and its minutes."""
    turn = [name for name, length in stretches for _ in range(length)]
    return lambda minute, *_: until(minutes, turn[int(minute) % len(turn)])(minute)


def _own(name, starts, lasts, job, *says):
    labels = {"alertname": "GpuJobLosingTime", "workload": job.workload, "user": job.user, "audience": "owner"}
    return Incident(name, starts, lasts, (job,), labels=labels, says=(*_account(job), *says))


def _account(job):
    return f"{job.workload} of {job.user}", "GPU-hours", "/jobs/"


def _shared(name, starts, lasts, nodes, state, resource, *says, stagger=0):
    def job(number, node):
        faulty = until(lasts, state)
        return Job(
            f"slurm:{starts}{number:02}",
            f"user{number}",
            (node,),
            lambda minute, *_: "gpt2" if 0 <= minute < number * stagger else faulty(minute),
            ALL,
        )

    labels = {"alertname": "GpuSharedResourceSlowSevere", "resource": resource}
    jobs = tuple(job(*each) for each in enumerate(nodes))
    return Incident(
        name, starts, lasts, jobs, receiver="page", labels=labels, says=(resource, "GPU-hours", "/jobs/", *says)
    )


def _array_task(minute, node, gpu):
    state = until(60, "resnet-quota", None)(minute)
    return state and (state, f"slurm:600_{8 * int((minute + gpu / 2) // 4) + gpu}")


def _xid(number, code, kind, minutes, *more):
    def series(minute, node, began):
        seen = ("gpu_xid_last_seen_timestamp_seconds", {"gpu": 1, "xid": code, "xid_class": kind}, began)
        return (seen, *more) if node == number and 0 <= minute < minutes else ()

    return series


def _hot_gpus(minutes, state):
    """The heat reaches one GPU after the other."""
    return lambda minute, node, gpu: "gpt2" if 0 <= minute < gpu else until(minutes, state)(minute)


def _across(starts, first_node, odd, others, minutes=40, then="gpt2"):
    """32 ranks work well for 12 minutes. Then rank 17, on the third node's GPU 1, differs from the others."""

    def state(minute, node, gpu):
        faulty = odd if (node - first_node, gpu) == (2, 1) else others
        return "gpt2" if -12 <= minute < 0 else (faulty if callable(faulty) else until(minutes, faulty, then))(minute)

    return Job(f"slurm:{starts}{first_node:02}", "user9", tuple(range(first_node, first_node + 4)), state, ALL)


def _slow_rank(name, starts, first_node, odd, others, *says):
    waits = f"of 32 GPUs in the last 10s. All wait for rank 17, on node node{first_node + 2}, GPU 1."
    return _own(name, starts, 40, _across(starts, first_node, odd, others), waits, *says)


def _stuck_rank(name, starts, first_node, odd, *says):
    """PyTorch ends the job after 10 minutes."""
    job = _across(starts, first_node, odd, "at-a-barrier", 10, None)
    says = (*_account(job), f"All wait for rank 17, on node node{first_node + 2}, GPU 1, whose process 1001", *says)
    return Incident(
        name,
        starts,
        10,
        (job,),
        receiver="page",
        labels={"alertname": "GpuJobHung", "workload": job.workload},
        says=says,
        within=7,
    )


_ACROSS_NODES = (
    _slow_rank(
        "one slow loader of 32", 620, 0, "slow-loader", "waits-on-a-sound-fabric", "(few_workers)", "times faster"
    ),
    _slow_rank("one slow loader on a lossy fabric", 625, 4, "slow-loader", "waits-on-a-lossy-fabric", "(few_workers)"),
    _slow_rank("one rank tokenizes before a barrier", 630, 8, "tokenizes", "at-a-barrier", "(cpu_main)"),
    _own(
        "one rank evaluates 8 minutes in 20",
        625,
        68,
        _across(625, 12, "gpt2", in_turns(68, ("at-a-barrier", 8), ("gpt2", 12)), 68),
        "All wait while rank 17, on node node14, GPU 1, works alone",
    ),
    Incident(
        "one hot GPU of 32",
        860,
        40,
        (_across(860, 0, "hot", "waits"),),
        labels={"alertname": "GpuHardwareSlow", "instance": "node2"},
        says=("GPU 1 of node2", "cooling", "wait for rank 17"),
    ),
    _stuck_rank("one rank deadlocks", 865, 4, "deadlocked", "is idle"),
    _stuck_rank("one rank dies", 870, 8, "gone", "has ended"),
    _own(
        "a barrier for a rank that is not scraped",
        1075,
        30,
        _across(1075, 0, "tokenizes", "at-a-barrier", 30),
        "(collective)",
    ),
    Incident(
        "its exporter is down",
        1073,
        32,
        is_down=lambda minute, node: node == 2 and 0 <= minute < 32,
        labels={"alertname": "GpuExporterDown"},
        says=("node2",),
    ),
    _own("all ranks slow down together", 1075, 30, _across(1075, 4, "waits", "waits", 30), "(collective)"),
    Incident("a pipeline with uneven stages", 1075, 30, (_across(1075, 8, "gpt2", "waits", 30),), receiver=None),
)
_HUNG = Job("slurm:900", "user3", (8, 9), until(40, "hang", None), ALL)
_IDLE = Job("slurm:901", "user4", (14, 15), until(100, "unused", None), ALL)
_HOT = Job("slurm:902", "user5", (10,), _hot_gpus(45, "very-hot"), ALL)
_WARM = Job("slurm:903", "user6", (11,), until(45, "hot"))
_CRASHED = Job(
    "slurm:904",
    "user7",
    (12,),
    lambda minute, *_: "llama" if -30 <= minute < 0 else "unused" if 0 <= minute < 1 else None,
    (1,),
)
_WIDE = Job("slurm:905", "user8", tuple(range(8)), until(40, "lossy-fabric"), ALL)
_DOWN, _LINKS = ("gpu_up", {"gpu": 1}, 0), ("gpu_nvlinks_lost", {"gpu": 2}, 2)

INCIDENTS = (
    # These come first, since an incident gets every later notification that has its labels.
    *_ACROSS_NODES,
    _own(
        "its own I/O limit, lifted",
        40,
        27,
        Job("slurm:500", "user1", (0,), until(27, "resnet-io-limit")),
        "(io_limit)",
        "Raise the job's I/O limit",
    ),
    _own(
        "starved 4 minutes in 5",
        50,
        27,
        Job("slurm:501", "user2", (1,), in_turns(27, ("resnet-2-workers", 4), ("gpt2", 1))),
        "data loader",
    ),
    _own(
        "two causes in turn",
        60,
        60,
        Job("slurm:502", "user1", (2,), in_turns(60, ("resnet-gc", 3), ("gpt2-sleep", 3))),
        "(garbage_collection)",
        "gc.freeze()",
    ),
    _own(
        "starved 5 minutes in 15",
        45,
        110,
        Job("slurm:503", "user2", (3,), in_turns(110, ("resnet-0-workers", 5), ("gpt2", 10))),
        "(loading_in_main)",
    ),
    _own(
        "a tracker on 32 GPUs",
        160,
        50,
        Job("slurm:504", "user3", (4, 5, 6, 7), until(50, "gpt2-tracker"), ALL),
        "(blocking_call)",
        "background thread",
    ),
    _own("an array of 4-minute tasks", 240, 60, Job("slurm:600", "user4", (0, 1), _array_task, ALL), "(cpu_quota)"),
    _own(
        "a pod that saves too often",
        250,
        40,
        Job("pod:research/llama", "root", (2, 3), until(40, "gpt2-checkpoint"), ALL),
        "(checkpoint)",
    ),
    _own("a hang that is only likely", 330, 40, Job("slurm:505", "user5", (4,), until(40, "may-hang", None)), "(hang)"),
    _own(
        "one job on a slow file server",
        340,
        40,
        Job("slurm:506", "user6", (5, 6), until(40, "slow-nfs"), ALL),
        "(remote_mount)",
    ),
    Incident(
        "one stall of 5 minutes", 300, 5, (Job("slurm:507", "user1", (7,), until(5, "resnet-io-limit")),), receiver=None
    ),
    Incident(
        "a hang on two nodes",
        100,
        40,
        (_HUNG,),
        receiver="page",
        labels={"alertname": "GpuJobHung", "workload": "slurm:900", "user": "user3"},
        says=_account(_HUNG),
    ),
    Incident(
        "an idle allocation",
        60,
        100,
        (_IDLE,),
        labels={"alertname": "GpuAllocatedIdle", "user": "user4", "audience": "owner"},
        says=(*_account(_IDLE), "Request fewer GPUs"),
    ),
    Incident(
        "a node's cooling fails",
        200,
        45,
        (_HOT,),
        receiver="page",
        labels={"alertname": "GpuHardwareSlowSevere", "instance": "node10"},
        says=(*_account(_HOT), "cooling"),
    ),
    Incident(
        "one warm GPU meanwhile",
        205,
        45,
        (_WARM,),
        labels={"alertname": "GpuHardwareSlow", "instance": "node11"},
        says=(*_account(_WARM), "cooling"),
    ),
    Incident(
        "a GPU falls off the bus",
        120,
        130,
        (_CRASHED,),
        _xid(12, 79, "hardware", 130, _DOWN, _LINKS),
        receiver="page",
        labels={"alertname": "GpuXidError", "instance": "node12"},
        says=("Xid 79", *_account(_CRASHED)),
    ),
    Incident(
        "a lesser Xid meanwhile",
        130,
        65,
        (),
        _xid(13, 94, "degraded", 2000),
        labels={"alertname": "GpuDegraded", "instance": "node13"},
        says=("Xid 94",),
    ),
    Incident(
        "an Xid that is new to us",
        140,
        65,
        (),
        _xid(9, 199, "unknown", 2000),
        labels={"alertname": "GpuDegraded", "instance": "node9"},
        says=("Xid 199",),
    ),
    Incident(
        "an exporter is down",
        380,
        30,
        is_down=lambda minute, node: node == 13 and 0 <= minute < 30,
        labels={"alertname": "GpuExporterDown"},
        says=("node13",),
    ),
    _shared(
        "a slow file server under 12 jobs",
        520,
        50,
        range(12),
        "slow-nfs",
        "server:/data",
        "Check the server",
        stagger=2,
    ),
    _shared("a dead mount under 16 jobs", 760, 35, range(16), "dead-nfs", "/datasets", "Check the server"),
    _shared("packet loss under 6 jobs", 1150, 40, range(8, 14), "lossy-tcp", "the IP network", "mtr"),
    Incident(
        "a lossy fabric under one job",
        980,
        40,
        (_WIDE,),
        receiver="page",
        labels={"alertname": "GpuSharedResourceSlowSevere", "resource": "the RDMA fabric"},
        says=(*_account(_WIDE), "and 3 more"),
    ),
    Incident(
        "two jobs crowd one disk",
        1260,
        40,
        tuple(Job(f"slurm:70{gpu}", f"user{gpu}", (3,), until(40, "crowded-disk"), (gpu,)) for gpu in (1, 2)),
        receiver="page",
        labels={"alertname": "GpuSharedResourceSlowSevere", "instance": "node3", "resource": "nvme0n1"},
        says=("slurm:701 of user1", "slurm:702 of user2", "pidstat"),
    ),
)
