"""Puts eight of the real runs side by side as one server, which `gpuwhy serve --demo` plays."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from gpuwhy.cli.options import open_recording
from gpuwhy.history.bookkeeper import Bookkeeper
from gpuwhy.history.documents import as_json
from gpuwhy.history.parts import answer_from
from gpuwhy.history.query import Query
from gpuwhy.history.sums import on_node
from gpuwhy.model.answer import Answer
from gpuwhy.model.stacks import Stacks
from gpuwhy.model.window import Poll, SourceState
from gpuwhy.model.workload import SlurmJob
from gpuwhy.recording import demo
from gpuwhy.recording.writer import RecordingWriter
from tests.gpu_runs import RUNS
from tests.gpu_runs.stacks import with_stacks
from tests.history.accounts import accounts_in, kept
from tests.history.test_across_nodes import on_a_node

NOTE = (
    "Demo: eight separate runs of real jobs on one real H200, shown as one server and repeated every 10 s."
    " The GPUs' numbers, the Slurm jobs and their users are made up. The host's figures are those of GPU 1's run."
    " Jobs 4701 to 4703 are three more real runs, and 4704 is a job across nodes whose readings are all made up."
)
# The host's own readings come from the one run whose verdict needs its disk.
SHOWN = (
    "resnet-gc",
    "resnet-io-limit",
    "gpt2-tracker",
    "llama",
    "gpt2-checkpoint",
    "pageable-copies",
    "gpt2-sleep",
    "resnet-0-workers",
)
ENDED = ("resnet-object-store", "resnet-2-workers", "trainer")
HOST = "resnet-io-limit"
# A recording has its first readings of the jobs' threads after this.
SKIPPED_SECONDS = 1.5
# For each source that is read for a GPU or a job, the field that lists those.
JOINED = {"nvml": "gpus", "workloads": "workloads", "jobs": "jobs", "client": "reports"}


def one_lap(name):
    """By source. A source that is read too seldom to have a poll in the lap gets its last one before it."""
    polls = {}
    for poll in open_recording(RUNS[name].recording()).polls():
        if poll.at < SKIPPED_SECONDS + demo.LAP_SECONDS:
            polls.setdefault(poll.source, []).append(replace(poll, at=max(poll.at - SKIPPED_SECONDS, 0)))
    return {source: [each for each in found if each.at] or found[-1:] for source, found in polls.items()}


def as_gpu(number, source, part):
    named = {"gpu": number, "uuid": f"GPU-made-up-{number}"}
    if source == "nvml":
        return replace(part, **named, aliases=())
    slurm = SlurmJob(job=f"{4711 + number}", name=SHOWN[number], account=f"lab{number % 2 + 1}")
    return (
        replace(part, **named, hpc_job=f"{4711 + number}", user=f"user{number % 3 + 1}", slurm=slurm)
        if source == "workloads"
        else part
    )


def joined(source, runs):
    for polls in zip(*(run[source] for run in runs), strict=False):
        parts = tuple(
            as_gpu(number, source, part)
            for number, poll in enumerate(polls)
            for part in getattr(poll.reading, JOINED[source])
        )
        reading = replace(polls[0].reading, **{JOINED[source]: parts}, **{"xids": ()} if source == "nvml" else {})
        yield replace(polls[0], reading=reading)


def polls():
    runs = list(map(one_lap, SHOWN))
    host = [poll for source, found in runs[SHOWN.index(HOST)].items() if source not in JOINED for poll in found]
    bursts = tuple(each for name in SHOWN for each in with_stacks(RUNS[name]).latest(Stacks).bursts)
    stacks = Poll(
        source="stacks", at=demo.LAP_SECONDS, duration_seconds=0, state=SourceState.OK, reading=Stacks(bursts=bursts)
    )
    return sorted(
        [*host, *(poll for source in JOINED for poll in joined(source, runs)), stacks], key=lambda each: each.at
    )


def write(path):
    header = open_recording(RUNS[HOST].recording()).header
    with path.open("wb") as file:
        writer = RecordingWriter(
            file, replace(header, note=NOTE, intervals=header.intervals | {"stacks": demo.LAP_SECONDS}), 0
        )
        for poll in polls():
            writer.add(poll)
        writer.close()


def ended_jobs():
    for number, name in enumerate(ENDED):
        bookkeeper = kept([with_stacks(RUNS[name])], Bookkeeper(""), midnight=80_000 + 1000 * number)
        bookkeeper.close()
        (job,) = accounts_in(bookkeeper).values()
        devices = [replace(each, uuid="GPU-made-up-0") for each in job.devices]
        yield replace(job, name=name, user=f"user{number + 1}", devices=devices, **slurm_job(4701 + number))
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(3):
            part = on_node(on_a_node("1", rank, 85_000)[1], f"made-up-node-{rank}", is_one_of_several=False)
            Path(folder, f"gpuwhy-{rank}.json").write_text(json.dumps(as_json(Answer(jobs=[part]))))
        (job,) = answer_from(Path(folder), Query(id="1")).jobs
    yield replace(job, name="made-up-across-nodes", **slurm_job(4704))


def slurm_job(number):
    return {"id": str(number), "workload": f"slurm:{number}", "slurm_job": str(number), "group": f"lab{number % 2 + 1}"}


if __name__ == "__main__":
    write(demo.FILE)
    demo.ENDED_JOBS.write_text(json.dumps(as_json(Answer(jobs=list(ended_jobs()))), separators=(",", ":")) + "\n")
