"""What the one-shot commands share: watching for a while, with a progress bar."""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable

from gpuwhy.cli import options
from gpuwhy.errors import UserError
from gpuwhy.quantities import format_duration

_BAR_WIDTH = 30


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


def watch(seconds: float, should_stop: Callable[[], object] = lambda: False) -> float:
    """Ctrl-C ends it early and keeps what was seen. Returns the time that it took."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    draws = sys.stderr.isatty()
    started = time.monotonic()
    with contextlib.suppress(KeyboardInterrupt):
        while (elapsed := time.monotonic() - started) < seconds and not should_stop():
            if draws:
                bar = ("#" * round(_BAR_WIDTH * elapsed / seconds)).ljust(_BAR_WIDTH, ".")
                print(
                    f"\rWatching [{bar}] {elapsed:.0f}s of {format_duration(seconds)}",
                    end="",
                    file=sys.stderr,
                    flush=True,
                )
            time.sleep(min(0.25, seconds - elapsed))
    if draws:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return time.monotonic() - started
