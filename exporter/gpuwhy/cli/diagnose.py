"""Implements `gpuwhy diagnose`, which gives verdicts for this machine, a recording or a running exporter."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuwhy.cli import options, watching
from gpuwhy.cli.logs import add_log_flags, start_logging
from gpuwhy.errors import UserError
from gpuwhy.settings import quantities

if TYPE_CHECKING:
    from gpuwhy.model.window import Window
    from gpuwhy.settings.config import Config

_DEFAULT_SECONDS, _LONGEST_SECONDS = 15, 600


def register(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "diagnose",
        help="say why each GPU is waiting",
        usage="%(prog)s [options]",
        description="Watches the GPUs and their jobs for a while, then says why each GPU waits.",
        epilog="example:\n  gpuwhy diagnose --duration 30s",
    )
    watching.add_watch_flags(
        parser, "10m", "how long to watch, from 5s to 10m (default: 15s; with --from, the last 10m of the recording)"
    )
    options.add_json_flag(parser)
    parser.add_argument(
        "--job", metavar="ID", help="only the GPUs of this job, such as $SLURM_JOB_ID, NAMESPACE/POD or pid-1234"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--from", dest="recording", type=Path, metavar="FILE", help="diagnose a recording instead")
    instead.add_argument("--url", type=options.url, help="ask a running exporter instead, such as localhost:19473")
    parser.add_argument(
        "--start",
        type=options.duration_between("0s", quantities.LONGEST),
        metavar="TIME",
        help="with --from, diagnose the part that begins this far into the recording, such as 3h",
    )
    options.add_sampling_flags(parser, stacks=True)
    add_log_flags(parser, level="error")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from gpuwhy.cli.terminal import render

    start_logging(arguments)
    if arguments.start is not None and not arguments.recording:
        raise UserError("--start picks a part of a recording; give --from too")
    diagnosis = _ask_the_exporter(arguments) if arguments.url else _diagnose_here(arguments)
    if arguments.job is not None:
        diagnosis["gpus"] = _gpus_of_the_job(diagnosis, arguments)
    print(json.dumps(diagnosis, indent=2) if arguments.json else render(diagnosis))


def _diagnose_here(arguments: argparse.Namespace) -> dict[str, Any]:
    config = options.read_config(arguments)
    if arguments.recording:
        window, pids, notes = _recorded_window(arguments)
    else:
        window, pids, notes = _live_window(arguments, config), arguments.pid, []
    return _diagnosis(window, config, pids, notes)


def _ask_the_exporter(arguments: argparse.Namespace) -> dict[str, Any]:
    from gpuwhy.cli.terminal import render
    from gpuwhy.history import exporters

    if arguments.pid or arguments.duration:
        raise UserError("an exporter answers at once, and for its GPUs; leave out --pid and --duration with --url")
    status, body = exporters.get(arguments.url, "/api/v1/diagnosis")
    try:
        diagnosis: dict[str, Any] = json.loads(body) | {"jobs": []}
        render(diagnosis)  # Rendering reads every field, so it fails on a malformed answer.
    except (ValueError, LookupError, TypeError, AttributeError):
        reason = "it may run an older gpuwhy" if status == 200 and b'"gpus"' in body else None
        raise UserError(f"{arguments.url} gives no verdicts ({reason or exporters.refusal(status, body)})") from None
    diagnosis["notes"] += ["The exporter sees no GPU; its page says why."] if not diagnosis["gpus"] else []
    return diagnosis


def _gpus_of_the_job(diagnosis: dict[str, Any], arguments: argparse.Namespace) -> list[dict[str, Any]]:
    if gpus := [each for each in diagnosis["gpus"] if arguments.job in each["job_ids"]]:
        return gpus
    if arguments.recording:
        where = f"in {arguments.recording}"
    elif arguments.url:
        where = f"at {arguments.url}"
    else:
        where = "on this node"
    advice = "`gpuwhy job` has the account of one that has ended or runs elsewhere"
    raise UserError(
        " ".join([f"job {arguments.job} holds no GPU that can be seen {where}; {advice}.", *diagnosis["notes"]])
    )


def _live_window(arguments: argparse.Namespace, config: "Config") -> "Window":
    """Samples this machine for --duration, and returns the window.

    With no GPU driver and no --pid, it does not wait.
    """
    from gpuwhy.runtime.stacks import sampling_stacks

    watching.check_pids(arguments)
    seconds = arguments.duration or _DEFAULT_SECONDS
    with options.create_sampler(arguments, lambda: config, seconds, arguments.pid) as sampler:
        if watching.wait_for_drivers(sampler) or arguments.pid:
            with sampling_stacks(sampler, config, arguments.pid):
                watched = watching.watch(seconds + 0.5)
            if sampler.stacks and watched >= seconds:
                watching.wait_for_first_bursts(sampler.stacks)
        return sampler.window()


def _recorded_window(arguments: argparse.Namespace) -> tuple["Window", list[int], list[str]]:
    """Returns the chosen part of the recording as a window, the pids to diagnose, and notes for the reader."""
    from gpuwhy.recording.format import HOLDS_STACKS
    from gpuwhy.recording.playback import Playback, last_window

    recording = options.open_recording(arguments.recording, arguments.collect_stacks)
    seconds, start = arguments.duration or _LONGEST_SECONDS, arguments.start
    if start is None:
        window = last_window(recording, seconds)
    elif start < recording.seconds:
        seconds = min(seconds, recording.seconds + 1 - start)
        window = Playback(recording, seconds, recording.polls(start)).window_at(start + seconds)
    else:
        raise UserError(f"{arguments.recording} ends after {recording.seconds:.0f} s; give an earlier --start")
    header = recording.header
    own_note = f" {header.note}" if header.note else ""
    notes = [f"Recorded at {header.recorded_at}.{own_note}"]
    if start is not None:
        notes.append(f"This is the part from {start:.0f} s to {window.now:.0f} s.")
    if "stacks" in header.intervals:
        notes.append(HOLDS_STACKS)
    if recording.is_cut_off:
        notes.append(f"The recording is cut off; its first {max(window.now, recording.seconds):.0f} s are whole.")
    return window, arguments.pid or list(header.pids), notes


def _diagnosis(window: "Window", config: "Config", pids: list[int], notes: list[str]) -> dict[str, Any]:
    """Returns as JSON data the verdict of each GPU and each pid, with notes on what could not be read."""
    from gpuwhy.diagnosis.procedure import verdict_on, verdicts
    from gpuwhy.report.verdict_json import gpu_json, verdict_json
    from gpuwhy.signals.facts import Facts

    facts = Facts(window, config)
    gpus = verdicts(facts.gpus)
    notes = notes + [
        f"Cannot read {each.name}: {each.reason}" for each in window.histories.values() if each.is_troubled
    ]
    if not gpus and not pids and not any(driver.is_troubled for driver in window.gpu_drivers):
        notes.append("No GPU was found. To see where a job's time goes all the same, give --pid.")
    jobs = []
    for pid in pids:
        # The verdict of the process's GPU is preferred, since it rests on more than the process's own readings.
        on_gpu = next((each for each in gpus if each.pipeline and each.pipeline.job.pid == pid), None)
        jobs.append({"pid": pid, **verdict_json(on_gpu or verdict_on(facts.of_process(pid)))})
    return {"gpus": [gpu_json(verdict) for verdict in gpus], "jobs": jobs, "notes": notes}
