import pytest

from gpuwhy.model.cpu import Pressure
from gpuwhy.model.job import Cgroup, CpuQuota, IoLimit, MemoryLimit
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.storage import Disk, Disks, StorageKind
from tests.support.scenes import PID, finding_of, scene, thread

STARVED_MAIN = thread(PID, handoff=0.6, sleep=0.4)
IDLE_WORKERS = [thread(200 + index, running=0.08, handoff=1) for index in range(2)]
READING_WORKERS = [thread(200 + index, running=0.05, read=1) for index in range(2)]
HELPERS = [
    *(thread(110 + index, PID, running=0.003, lock=1) for index in range(60)),
    thread(190, PID, running=1, sleeps=0),
    thread(191, PID, running=0.0005, socket=1),
    thread(192, PID, name="NCCL Service", running=0.9, socket=1),
]


def cause(*arguments, **options):
    return finding_of(scene(*arguments, **options)).cause


def test_a_busy_gpu_gets_no_host_cause():
    assert cause(0.91, [STARVED_MAIN, *READING_WORKERS]) == "none"
    assert cause(0.89, [STARVED_MAIN, *READING_WORKERS]) == "storage_read"


def test_helpers_neither_dilute_nor_win():
    assert cause(0.4, [STARVED_MAIN, *READING_WORKERS, *HELPERS]) == "storage_read"
    assert cause(0.4, [thread(PID, lock=1), *IDLE_WORKERS, *HELPERS]) == "application"


def test_a_saturated_loader_thread_is_no_spinner():
    assert (
        cause(0.4, [STARVED_MAIN, thread(101, PID, running=0.99, sleeps=0, details={"minor_faults": 900})])
        == "cpu_loader"
    )


@pytest.mark.parametrize("name", ["pt_data_worker", "python"])
def test_workers_that_are_replaced_every_second_add_up(name):
    def threads(second):
        return [STARVED_MAIN, thread(200 + second, name=name, running=0.97, handoff=1)]

    finding = finding_of(scene(0.4, threads))
    assert (finding.cause, finding.pattern) == ("cpu_loader", "worker_restarts")
    assert ("persistent_workers" in finding.action) == (name == "pt_data_worker")


def test_a_short_stall_is_not_lost_in_the_mean():
    def threads(second):
        return [thread(PID, write=1) if second in (4, 5) else thread(PID, running=1), *IDLE_WORKERS]

    assert cause(lambda second: 0 if second in (4, 5) else 1, threads) == "storage_write"


@pytest.mark.parametrize(
    ("busy", "running", "expected"),
    [
        (0.4, 1.0, "cpu_main"),  # works, then spins
        (0.3, 0.7, "cpu_main"),  # works, then blocks
        (0.75, 0.25, "cpu_main"),
        (0.3, 0.3, "application"),  # sleeps, then spins
        (0.75, 0.75, "application"),
        (0.5, 0.5, "application"),  # the sleep is the whole gap, whether it spins or not
    ],
)
def test_spinning_is_told_from_work_where_it_can_be(busy, running, expected):
    assert cause(busy, [thread(PID, running=running, sleep=1), *IDLE_WORKERS]) == expected


def test_the_backward_pass_counts_as_the_main_thread():
    backward = thread(101, PID, name="pt_autograd_0", running=0.6, lock=1)
    assert cause(0.5, [thread(PID, running=0.4, lock=1), backward, *IDLE_WORKERS]) == "cpu_main"


def test_the_driver_may_be_a_second_thread():
    assert cause(0.4, [thread(PID, running=0, sleeps=0, lock=1), thread(101, PID, running=0.98, sleep=1)]) == "cpu_main"


@pytest.mark.parametrize(
    ("throttled", "allowed", "cores", "expected"),
    [
        (10, "0-7", (0.1,) * 8, "cpu_quota"),
        (0, "0", (1,) + (0.1,) * 7, "cpu_affinity"),
        (0, "0-7", (1,) * 8, "cpu_contention"),
        (0, "0", (1,), "cpu_loader"),
        (0, "0-7", (0.1,) * 8, "unknown"),
    ],
)
def test_runnable_but_not_running(throttled, allowed, cores, expected):
    def cgroup(second):
        return Cgroup(quota=CpuQuota(cores=1, periods=10 * second, throttled_periods=throttled * second))

    workers = [thread(200 + index, running=0.25, queued=0.75, details={"allowed_cpus": allowed}) for index in range(4)]
    assert cause(0.4, [STARVED_MAIN, *workers], cgroup=cgroup, cores=cores) == expected


@pytest.mark.parametrize("removed", [False, True])
def test_a_limit_that_was_just_raised_still_explains_the_window(removed):
    def finding(workers, limited):
        def cgroup(second):
            return limited(second, 1) if second < 9 else Cgroup() if removed else limited(second, 20)

        return finding_of(scene(0.4, [STARVED_MAIN, *workers], cgroup=cgroup))

    def quota(second, times):
        return Cgroup(quota=CpuQuota(cores=times, periods=10 * second, throttled_periods=10 * min(second, 9)))

    def reads(second, times):
        limit = IoLimit(device="sda", operation="read", unit="bytes", per_second=times * 2**20, used=second * 2**20)
        return Cgroup(io_limits=(limit,))

    queued = [thread(200 + index, running=0.25, queued=0.75) for index in range(4)]
    assert "allows 1 core, and the job hit that quota in 100%" in finding(queued, quota).evidence[1]
    assert "allows 1.0 MiB/s" in finding(READING_WORKERS, reads).evidence[1]


@pytest.mark.parametrize(
    ("own_swap", "swap_in", "expected"), [(2**26, 1e7, "swap"), (0, 1e7, "storage_read"), (2**26, 0, "storage_read")]
)
def test_major_faults_mean_swap_only_if_it_is_the_jobs_own(own_swap, swap_in, expected):
    worker = thread(200, read=1, details={"major_faults": 1000, "swap_bytes": own_swap})
    assert (
        cause(0.4, [STARVED_MAIN, worker], beside=lambda second: [Paging(swap_bytes_total={"in": swap_in * second})])
        == expected
    )


@pytest.mark.parametrize(
    ("refaults", "pressure", "available", "expected"),
    [
        (0, 0.01, 2**40, "storage_read"),  # streams new data
        (5000, 0.01, 2**20, "storage_read"),  # no higher limit is to be had
        (5000, 0.01, 2**40, "memory_pressure"),
        (5000, 0.6, 2**20, "memory_pressure"),
    ],
)
def test_a_full_cgroup_alone_is_no_memory_pressure(refaults, pressure, available, expected):
    def cgroup(second):
        memory = MemoryLimit(bytes=2**30, times_reached=500 * second, refaults=refaults * second)
        return Cgroup(memory=memory, pressure_seconds={"memory": pressure * second})

    host = Memory(memory_available_bytes=available)
    assert cause(0.4, [STARVED_MAIN, *READING_WORKERS], cgroup=cgroup, beside=lambda _: [host]) == expected


@pytest.mark.parametrize("wait", ["hidden", "poll"])
def test_what_cannot_be_seen_is_unknown_and_names_the_permission(wait):
    finding = finding_of(scene(0.4, [thread(tid, details={"read_calls": None}, **{wait: 1}) for tid in (PID, 200)]))
    assert (finding.cause, finding.ruled_out) == ("unknown", [])
    assert "CAP_SYS_PTRACE" in finding.blind_spots[0]


def test_a_lightly_loaded_server_is_normal_until_a_stage_is_saturated():
    inference = {"gpus": {"role": "inference"}}
    assert finding_of(scene(0.2, [thread(PID, running=0.25, lock=1)]), **inference).cause == "none"
    assert finding_of(scene(0.2, [thread(PID, running=0.99, lock=1)]), **inference).cause == "cpu_main"
    assert cause(0.2, [thread(PID, running=0.25, requests=1)]) == "none"


def test_an_unused_gpu_is_no_work_only_if_nothing_holds_its_job_up():
    assert cause(0, [thread(PID, running=0, handoff=1)]) == "no_work"
    assert cause(0, [thread(PID, running=0, remote_read=1)]) == "storage_read"
    assert cause(0, [], processes=0, pids=()) == "idle"


def test_without_utilization_there_is_no_verdict():
    assert cause(0, [STARVED_MAIN], busy_seconds_total=None, observed_seconds_total={}) == "unknown"


def test_a_verdict_names_its_lesser_findings_and_what_it_ruled_out():
    finding = finding_of(scene(0.2, [STARVED_MAIN, thread(200, running=0.4, read=1)]))
    assert finding.also == ["cpu_loader: workers are computing 40% of the time"]
    assert finding.ruled_out == ["network"]


def test_iowait_and_a_busy_disk_do_not_make_a_storage_verdict():
    """An idle io_uring service raises iowait and pressure, and NVMe drives look 100% busy at any load."""

    def beside(second):
        counts = {"operations_total": {"read": second}, "bytes_total": {"read": second}, "busy_seconds_total": second}
        return (
            Pressure(waiting_seconds_total={"io": second}, stalled_seconds_total={"io": second}),
            Disks(disks=(Disk(device="nvme0n1", kind=StorageKind.FLASH, queue_seconds_total=second, **counts),)),
        )

    assert finding_of(scene(0.3, [thread(PID, handoff=1), thread(200, running=1)], beside=beside)).cause == "cpu_loader"
