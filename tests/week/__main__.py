"""Scores an operator's five questions on a week of a made-up cluster, through the shipped rules and real Prometheus."""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

from tests.week import reruns
from tests.week.answers import Week, errors

WITHIN, FLAGGED, FALSELY = 0.02, 0.9, 0.02


def said(is_right, text):
    print(f"{'ok  ' if is_right else 'MISS'} {text}", flush=True)
    return is_right


def score(week):
    for question, (truth, command, panel) in week.rankings().items():
        name, worst = max(errors(truth, command).items(), key=lambda pair: abs(pair[1]))
        apart = max(abs(each) for row, each in errors(command, panel).items() if row in panel)
        text = f"{question}: {len(truth)} rows, the worst is {name} at {worst:+.2%}; the panel differs by {apart:.2%}"
        yield said(max(abs(worst), apart) <= WITHIN, text)
    yield said(week.idle() == week.truth.idle, f"idle: {len(week.idle())} GPUs listed, of {len(week.truth.idle)}")
    (command, panel), slowed = week.slower(), week.truth.slowed
    worst = max((abs(1 - each - slowed[name]) for name, each in command.items()), default=0)
    slow, unchanged = (
        {name for name, it in slowed.items() if low < it <= high} for low, high in ((0, 0.85), (0.95, 9))
    )
    found, falsely = (f"{len(each & {*command})} of {len(each)}" for each in (slow, unchanged))
    print(f"     slower: {found} slow runs are listed, and {falsely} others")
    yield said(worst <= WITHIN, f"slower: the worst figure is {100 * worst:.1f} points from the truth")
    apart = max((abs(each - command.get(name, 0)) for name, each in panel.items()), default=0)
    yield said(
        apart < 1e-3 < len(panel),
        f"slower: the panel's {len(panel)} rows, of {len(command)}, differ by {100 * apart:.2f} points",
    )
    print(f"     The slowest command took {week.slowest:.1f} s.")


def score_reruns(folder, seed):
    for varies_by in (0.01, 0.02, 0.03, 0.05, 0.1):
        for slower_by in ((0.15, 0.15), (0.15, 0.5)):
            found, falsely = reruns.score(folder / f"{varies_by}{slower_by}", seed, 200, varies_by, slower_by)
            text = f"reruns vary by {varies_by:.0%}, slowdowns of {slower_by[0]:.0%} to {slower_by[1]:.0%}"
            yield said(found >= FLAGGED and falsely < FALSELY, f"{text}: {found:.0%} flagged, {falsely:.2%} of others")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--show", action="store_true", help="print the week's report")
    arguments = parser.parse_args()
    print("All data is made up.")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, contextlib.ExitStack() as stack:
        week = Week(stack, Path(folder), arguments.seed, round(1440 * arguments.days))
        results = [*score(week), *score_reruns(Path(folder), arguments.seed)]
        print(week.text("--markdown") if arguments.show else "", end="")
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
