"""The findings of jobs that hold several GPUs or share one, on made-up windows."""

from dataclasses import replace

from pytest import approx

from gpuwhy.diagnosis.procedure import verdicts
from gpuwhy.history.documents import stored_text
from gpuwhy.model.gpu import Gpus
from gpuwhy.model.job import Cgroup, Job, Jobs
from gpuwhy.model.workload import Workloads
from gpuwhy.settings.config import Config
from gpuwhy.signals.facts import Facts
from gpuwhy.web.privacy import Viewer
from tests.diagnosis.stories import SORT
from tests.history.accounts import accounts_in, kept, owner
from tests.support.made_up_stacks import BACKWARD, burst, line, with_bursts
from tests.support.scenes import HEALTHY_INSIDE, gpu_at, thread, window_of

HALF = {unit: share / 2 for unit, share in HEALTHY_INSIDE.items()}
SPINS = {"sm": 0.12, "tensor": 0.02, "dram": 0.02, "fp32": 0}
SECRET = line("secret = np.sort(patients)", "numpy/_core/fromnumeric.py:sort")


def windows(gpus, threads, stacks, seconds=40):
    """Each GPU is its busy share, its counters and its owners."""
    readings = []
    for second in range(seconds + 1):
        seen, workloads = [], []
        for index, (busy, inside, owners) in enumerate(gpus):
            names, pids = {"gpu": index, "uuid": f"GPU-{index}"}, tuple(pid for it in owners for pid in it.pids)
            (gpu,) = gpu_at(second, busy * second, inside=inside).gpus
            seen.append(replace(gpu, pids=pids, processes=len(pids), **names))
            workloads += [replace(it, slurm=replace(it.slurm, gpus=(index,)), **names) for it in owners]
        jobs = tuple(Job(pid=it.pid, name="python", seconds=1, threads=(it,), cgroup=Cgroup()) for it in threads)
        readings += [(second, Gpus(gpus=tuple(seen))), (second, Workloads(workloads=tuple(workloads)))]
        readings += [(second, Jobs(jobs=jobs))] * bool(second)
    return [
        with_bursts(
            window_of([each for each in readings if now - 30 <= each[0] <= now], 30),
            *((at, burst(counts, job=pid)) for at in range(4, now + 1, 4) for pid, counts in stacks.items()),
        )
        for now in range(2, seconds + 1, 2)
    ]


def limits(account):
    return {each.cause: each.speedup_limit for each in account.findings}


def test_the_limit_is_that_of_the_rank_which_the_others_wait_for():
    gpus = [(0.5, HALF, [owner(100, job="7")]), *((1, SPINS, [owner(pid, job="7")]) for pid in (101, 102, 103))]
    threads = [thread(pid, running=1) for pid in range(100, 104)]
    account = accounts_in(kept(windows(gpus, threads, {100: {BACKWARD: 50, SORT: 50}})))["7"]
    assert (limits(account), account.blind_spots) == ({"cpu_main": 2.1}, [])
    (finding,), lost = account.findings, account.lost_seconds
    assert (finding.gpu, finding.pid, lost["straggler"]) == (0, 100, approx(3 * lost["cpu_main"]))
    assert (finding.lost_seconds, finding.code[0].share) == (approx(account.lost), approx(account.lost_ratio))


def test_unused_gpus_do_not_lower_the_limit():
    gpus = [(0.5, HALF, [owner(100, job="7")]), *[(0, None, [owner(job="7")])] * 3]
    account = accounts_in(kept(windows(gpus, [thread(100, running=1)], {100: {BACKWARD: 50, SORT: 50}})))["7"]
    assert 2 <= limits(account)["cpu_main"] <= 2.5


def test_a_job_reads_nothing_of_another_that_shares_one_of_its_gpus():
    alice, bob = owner(100, job="7", user="alice"), owner(200, job="8", user="bob")
    gpus = [(0.5, HALF, [alice, bob]), (1, SPINS, [owner(201, job="8", user="bob")])]
    threads = [thread(100, running=1), thread(200, running=0.5, lock=0.5), thread(201, running=1)]
    seen = windows(gpus, threads, {100: {BACKWARD: 45, SECRET: 55}, 201: {BACKWARD: 100}})
    shown = str([Viewer(sees_all=False, user="bob").verdict(it) for it in verdicts(Facts(seen[-1], Config()).gpus)])
    texts = {name: stored_text(each) for name, each in accounts_in(kept(seen)).items()}
    assert ["fromnumeric" in each for each in (texts["7"], texts["8"], shown)] == [True, False, False]


def test_nor_of_one_that_hangs_on_it_while_no_threads_are_watched():
    gpus = [(1, SPINS | {"tensor": 0, "dram": 0}, [owner(100, job="7"), owner(200, job="8", user="bob")])]
    accounts = accounts_in(kept(windows(gpus, [], {100: {SECRET: 55}}, seconds=140)))
    assert ["train.py" in stored_text(accounts[name]) for name in "78"] == [True, False]
