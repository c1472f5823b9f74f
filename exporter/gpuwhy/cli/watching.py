"""Holds what the one-shot commands share: waiting for the drivers, and watching for a while with a progress bar."""

import argparse
import contextlib
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gpuwhy.cli import options
from gpuwhy.errors import UserError

if TYPE_CHECKING:
    from gpuwhy.sampling.sampler import Sampler
    from gpuwhy.sampling.stack_watcher import StackWatcher

_DRIVER_TIMEOUT_SECONDS = 90
_STACK_TIMEOUT_SECONDS = 12


def add_watch_flags(parser: options.Parser, longest: str, duration_help: str) -> None:
    parser.add_argument("--duration", type=options.duration_between("5s", longest), metavar="TIME", help=duration_help)
    parser.add_argument(
        "--pid", type=int, action="append", default=[], help="follow this process too, even without a GPU; repeatable"
    )
    options.add_config_flag(parser)


def check_pids(arguments: argparse.Namespace) -> None:
    for pid in arguments.pid:
        if not os.path.isdir(f"{arguments.procfs}/{pid}"):
            raise UserError(f"there is no process {pid}, or it is hidden from this user; check --pid")


def wait_for_drivers(sampler: "Sampler") -> bool:
    """Waits for the GPU drivers to open, which can take longer than the watching. Returns whether any answers."""
    from gpuwhy.model.window import SourceState

    def states() -> set[SourceState]:
        return {history.state for history in sampler.window().gpu_drivers}

    deadline = time.monotonic() + _DRIVER_TIMEOUT_SECONDS
    while states() & {SourceState.STARTING, SourceState.STALE} and time.monotonic() < deadline:
        time.sleep(0.05)
    return SourceState.OK in states()


def wait_for_first_bursts(stacks: "StackWatcher") -> None:
    """Waits for a job's first burst of stack samples, which may still be running when a short watch ends."""
    deadline = time.monotonic() + _STACK_TIMEOUT_SECONDS
    with contextlib.suppress(KeyboardInterrupt):
        while stacks.awaits_a_first_burst and time.monotonic() < deadline:
            time.sleep(0.05)


def watch(seconds: float, should_stop: Callable[[], object] = lambda: False) -> float:
    """Sleeps while the sampler works, and returns the seconds that passed. Ctrl-C only ends the wait early."""
    from gpuwhy.cli.look import progress

    started = time.monotonic()
    with contextlib.suppress(KeyboardInterrupt), progress("Watching", seconds):
        while (elapsed := time.monotonic() - started) < seconds and not should_stop():
            time.sleep(min(0.25, seconds - elapsed))
    return time.monotonic() - started
