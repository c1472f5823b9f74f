"""Made-up stories with owners, as the bookkeeper sees them, and made-up accounts."""

from dataclasses import replace

from gpuwhy.history.bookkeeper import Bookkeeper
from gpuwhy.history.query import Query
from gpuwhy.model.account import Account, AccountGpu, Line, Loss, Period
from gpuwhy.model.answer import Question
from gpuwhy.model.gpu import Gpus
from gpuwhy.model.window import History, Sample, SourceState
from gpuwhy.model.workload import GpuProcess, SlurmJob, Workload, Workloads
from tests.support.replays import moments

BY_USER = frozenset({Question.JOB, Question.USER})
MIDNIGHT = 1_798_243_200


def owner(*pids, job="", task="", user="user1", age=None, launch=""):
    slurm = SlurmJob(job=job, array_task=task, user=user, gpus=(0,), age_seconds=age) if job else None
    members = tuple(GpuProcess(pid=pid, name="python", age_seconds=age, launch=launch) for pid in pids)
    return Workload(gpu=0, uuid="GPU-made-up", user=user, hpc_job=job, pids=pids, members=members, slurm=slurm)


def pod(*pids, user="root"):
    return replace(owner(*pids, user=user), workload_namespace="ml", workload_pod="llama-0")


def with_owners(windows, owners):
    """`owners` gives the workloads from the second and the pids on the GPU."""
    for window in windows:
        readings = window.histories[Gpus].samples
        samples = tuple(Sample(at, Workloads(workloads=tuple(owners(at, each.gpus[0].pids)))) for at, each in readings)
        history = History(name="workloads", state=SourceState.OK, samples=samples)
        yield replace(window, histories={**window.histories, Workloads: history})


def followed(windows, bookkeeper=None, midnight=MIDNIGHT, **config):
    """Gives the bookkeeper after each window."""
    bookkeeper = bookkeeper or Bookkeeper("node1")
    for moment in moments(windows, **config):
        bookkeeper.follow(moment.facts, moment.tracked, midnight + moment.facts.host.now)
        yield bookkeeper


def kept(windows, bookkeeper=None, **options):
    *_, bookkeeper = followed(windows, bookkeeper, **options)
    return bookkeeper


def accounts_in(bookkeeper):
    """With their timelines, by id."""
    ids = {each.id for each in bookkeeper.accounts(Query())[0]}
    return {each.id: each for name in ids for each in bookkeeper.accounts(Query(id=name))[0] if each.id == name}


def made_up_account(job_id, lost=30.0, user="user1", ended=MIDNIGHT, seconds=120, text="made up", node="node1"):
    """It loses its time to `cpu_main`, evenly. `text` goes wherever a job can choose the words."""
    line = Line(file=f"/home/{text}.py", line=7, function=text, source=text, share=0.8, thread="main")
    loss = Loss(
        cause="cpu_main", pattern="host_compute", lost_seconds=lost, title=text, confidence="high", lost_ratio=0.5
    )
    time, count = {"held_seconds": float(seconds), "lost_seconds": {"cpu_main": lost}}, 30
    step = {"held_seconds": seconds / count, "busy_seconds": (seconds - lost) / count}
    return Account(
        id=job_id,
        workload=f"slurm:{job_id}",
        user=user,
        program=text,
        started=ended - seconds,
        ended=ended,
        last_seen=ended,
        gpus=1,
        busy_seconds=seconds - lost,
        findings=[replace(loss, evidence=[text], action=text, code=[line])],
        devices=[AccountGpu(node=node, gpu=0, uuid=f"GPU-made-up-{node}", model=text, **time)],
        period_seconds=seconds / count,
        timeline=[
            Period(start=ended - seconds * (1 - number / count), lost_seconds={"cpu_main": lost / count}, **step)
            for number in range(count)
        ],
        **time,
    )
