"""Implements `gpuwhy run`, which runs a job and prints its account when it ends.

This process is a wrapper that only waits and passes signals on. The job is one of its children. Another child, the
watcher, samples the job and keeps its account, so that no failure there can affect the job.
"""

import argparse
import os
import shutil
import signal
from pathlib import Path
from typing import NoReturn

from gpuwhy.cli import options
from gpuwhy.cli.logs import add_log_flags
from gpuwhy.errors import UserError

# A shell uses these exit statuses for a command that is missing and for one that cannot be run.
_NOT_FOUND, _CANNOT_RUN = 127, 126


def register(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "run",
        help="run a job, and say at its end what its GPUs lost and why",
        usage="%(prog)s [options] -- COMMAND [ARGUMENT ...]",
        description="Runs the command unchanged, follows all its processes, and prints its account on standard error.",
        epilog="example:\n  gpuwhy run --report job.html -- torchrun --nproc-per-node 8 train.py",
    )
    parser.add_argument(
        "--report",
        type=_report_path,
        metavar="FILE|FOLDER/",
        help="also write the account as .html, .md or .json; in a FOLDER/, this node's part for `gpuwhy job --from`",
    )
    parser.add_argument("--record", type=Path, metavar="FILE", help="also save the raw readings; must not exist yet")
    parser.add_argument(
        "--no-probe",
        dest="probe",
        action="store_false",
        help="leave the job's Python alone; the report then has no steps, phases or settings",
    )
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options.add_config_flag(parser)
    options.add_window_flag(parser, "what verdicts are taken over", default="30s")
    options.add_sampling_flags(parser, stacks=True, client_socket=False)
    add_log_flags(parser, level="error")
    parser.set_defaults(run=run)


def _report_path(text: str) -> Path:
    """Parses --report into the file to write.

    A name that ends in a slash is a folder, in which each run on each node takes a name of its own.
    """
    if not text.endswith("/"):
        return Path(text)
    try:
        Path(text).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot make the folder {text}: {error.strerror}") from None
    host = os.uname().nodename.partition(".")[0].replace("/", "_")
    return Path(text, f"gpuwhy-{host}-{os.urandom(4).hex()}.json")


def run(arguments: argparse.Namespace) -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell leaves a loop only if its command dies of Ctrl-C.
    from gpuwhy.cli import record
    from gpuwhy.cli.report_file import ReportFile
    from gpuwhy.cli.run_watcher import Watcher, say
    from gpuwhy.runtime.wrapper.job import exit_as, fill_closed_streams, original_environment, with_the_probe
    from gpuwhy.runtime.wrapper.relay import Relay

    fill_closed_streams()
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise UserError("there is no command; write it after --, as in `gpuwhy run -- python train.py`")
    # Without a file there is nothing to check, so the job need not wait for the config's libraries to load.
    config = options.read_config(arguments) if arguments.config_file else None
    if (
        arguments.report
        and arguments.record
        and os.path.realpath(arguments.report) == os.path.realpath(arguments.record)
    ):
        raise UserError("--report and --record name the same file; give each its own")
    report = ReportFile(arguments.report, words) if arguments.report else None
    recording = record.create_file(arguments.record, arguments.collect_stacks) if arguments.record else None
    if report and shutil.which(words[0]):  # A mistyped command must not cost the last report.
        report.clear()
        if report.name != arguments.report:
            say(f"the report goes to {report.whereabouts}")
    arguments.client_socket = f"@gpuwhy-run-{os.urandom(8).hex()}"
    environment = original_environment() | {b"GPUWHY_RUN_SOCKET": arguments.client_socket.encode()}
    try:
        relay = Relay(words, with_the_probe(environment) if arguments.probe else environment)
    except OSError as error:
        say(f"cannot run {words[0]}: {error.strerror}")
        if recording:
            arguments.record.unlink()
        exit_as(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)
    watcher = Watcher(arguments, config, relay.job, report, recording)
    exit_as(watcher.finish(relay.wait(watcher.tell_of_signal)))
