"""Moves each number of `figures.py` by 20% over all recordings, and lists the verdicts that change with it.

It exits 1 if a cause changes, or a pattern turns into another one. With `--needs` it lists instead the recordings
and made-up cases that change when a number is moved by a factor of three.
"""

import argparse
import contextlib
import sys
from functools import partial

from gpuwhy.diagnosis.job import judge_job
from gpuwhy.diagnosis.procedure import verdicts
from gpuwhy.settings.config import Config
from gpuwhy.signals import figures
from gpuwhy.signals.facts import Facts
from tests.diagnosis.cases import CASES
from tests.diagnosis.jobs import JOBS
from tests.diagnosis.stories import STORIES
from tests.gpu_runs import LOADS, LOADS_RECORDING
from tests.support.made_up_readings import a_rank
from tests.support.replays import RECORDINGS, moments, window_at, windows
from tests.support.scenes import PID, json_of, scene, thread

NAMES = [name for name in vars(figures) if name.isupper()]
FAR = (1 / 3, 3)


@contextlib.contextmanager
def moved(name, factor):
    value = getattr(figures, name)
    # A share stays one that can be reached.
    setattr(figures, name, min(value * factor, max(value, 0.99)) if value < 1 else value * factor)
    try:
        yield
    finally:
        setattr(figures, name, value)


def _said(window, **config):
    return [(gpu["cause"], gpu["pattern"]) for gpu in json_of(window, **config)]


def _looked_at(path, seconds, at=float("inf")):
    return _said(window_at(path, seconds, at))


def _followed(path, seconds):
    *_, last = moments(windows(path, seconds))
    return [(each.verdict.finding.cause, each.verdict.finding.pattern) for each in last.tracked]


def _told(story):
    return story.shown(), story.booked(), story.is_sampled()


def _downloads(share):
    return scene(0, [thread(PID, running=share, hidden=1 - share)], seconds=130, beside=a_rank())


def _stall(window):
    return verdicts(Facts(window, Config()).gpus)[0].rank.stall


def _judged(case):
    return (*_said(case.window, **case.config), case.is_worded_right())


# Each gives what is said of a recording or a made-up case.
RECORDED = {
    **{name: partial(_looked_at, *each) for name, each in RECORDINGS.items()},
    **{f"loads/{name}": partial(_looked_at, LOADS_RECORDING, 5, at) for name, at in LOADS.items()},
}
SERVED = {f"{name}, served": partial(_followed, *each) for name, each in RECORDINGS.items()}
MADE_UP = {name: partial(_judged, case) for name, case in CASES.items()} | {
    name: partial(_told, story) for name, story in STORIES.items()
}
MADE_UP |= {name: partial(judge_job, it.ranks, len(it.ranks), 120) for name, it in JOBS.items()}
MADE_UP |= {"downloads_alone": lambda: [_stall(_downloads(share)) for share in (0.01, 0.04)]}


def changes(name, factors, subjects, usual):
    """For each subject that changes: its name, the factor, and what is said then."""
    for factor in factors:
        with moved(name, factor):
            yield from ((subject, factor, now) for subject, say in subjects.items() if (now := say()) != usual[subject])


def is_a_flip(before, after):
    """A pattern that comes or goes is no flip, since the absence of one claims nothing."""
    return any(
        old_cause != cause or (old_pattern and pattern and old_pattern != pattern)
        for (old_cause, old_pattern), (cause, pattern) in zip(before, after, strict=True)
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.diagnosis.sweep", description=__doc__)
    parser.add_argument("--needs", action="store_true")
    parser.add_argument("names", nargs="*", metavar="FIGURE", help="only these")
    arguments = parser.parse_args()
    subjects = RECORDED | (MADE_UP if arguments.needs else SERVED)
    usual, flips = {subject: say() for subject, say in subjects.items()}, 0
    for name in arguments.names or NAMES:
        found = list(changes(name, FAR if arguments.needs else (0.8, 1.2), subjects, usual))
        if arguments.needs:
            print(name, *dict.fromkeys(subject for subject, _, _ in found), flush=True)
            continue
        for subject, factor, now in found:
            flips += (flipped := is_a_flip(usual[subject], now))
            texts = (" and ".join("/".join(filter(None, each)) for each in said) for said in (usual[subject], now))
            print(f"{'FLIP' if flipped else 'note'}  {name} x {factor}: {subject}:", " -> ".join(texts), flush=True)
    print(f"{len(arguments.names or NAMES)} figures, {len(subjects)} subjects, {flips} flips")
    return int(flips > 0)


if __name__ == "__main__":
    sys.exit(main())
