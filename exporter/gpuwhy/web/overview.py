"""Builds the JSON from which the page draws its GPUs, its pipeline stages and its list of sources."""

import re
import shlex
import socket
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from gpuwhy import __version__
from gpuwhy.diagnosis.tracker import Tracked
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model.cause import COLOURS, WORDS, Cause
from gpuwhy.model.driver import EXPLANATIONS
from gpuwhy.report.advice import advice
from gpuwhy.report.peak import PARTS
from gpuwhy.report.verdict_json import GpuJson
from gpuwhy.signals.exporter import unreachable_drivers
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.node import NodeSignals
from gpuwhy.signals.series import total
from gpuwhy.text import percent, printable, size
from gpuwhy.web.privacy import Viewer

# These devices are stacked on others, so their reads would be counted twice in a sum.
_ON_ANOTHER_DEVICE = re.compile(r"(loop|dm-|md|bcache|drbd)\d+")
_STAGES = {"cpu": "CPU", "gpu": "GPU", "software": "Program"}


def overview(facts: Facts, report: NodeSignals, tracked: Sequence[Tracked], viewer: Viewer) -> dict[str, Any]:
    window, zone = facts.window, time.localtime()
    gpus = [viewer.verdict(each.verdict) for each in tracked]
    unseen = [
        f"the latency of {each.mountpoint} ({each.fstype})" for each in report.filesystems if each.blind_spot_info
    ]
    unseen += [
        f"the {it} of {port.device}/{port.port}" for port in facts.host.port_readings for it in port.blind_spot_info
    ]
    unseen += [spot for gpu in gpus for spot in gpu["blind_spots"]]
    return {
        "version": __version__,
        "host": "the recorded server" if window.replayed else printable(socket.gethostname()),
        "replayed": printable(window.replayed),
        "unreachable": [EXPLANATIONS[each] for each in unreachable_drivers(window)],
        "window_seconds": window.seconds,
        "zone": {"name": zone.tm_zone, "seconds": zone.tm_gmtoff},
        # After `make run`, the command is not on the PATH. Its folder can tell a user's name.
        "command": shlex.quote(sys.argv[0]) if viewer.sees_all and sys.argv[0].endswith("/gpuwhy") else "gpuwhy",
        "down": [each.verdict.gpu.gpu for each in tracked if each.verdict.finding.rule == "gpu_is_down"],
        "colours": COLOURS,
        "words": WORDS,
        "peak_parts": PARTS,
        "gpus": [_with_steps(gpu, each.verdict, viewer) for gpu, each in zip(gpus, tracked, strict=True)],
        "stages": [_stage(name, figures, gpus) for name, figures in _figures(facts, report, gpus).items()],
        "left_out": "" if all(viewer.sees(each.verdict) for each in tracked) else viewer.note,
        # A reason can name a process, a file or a server.
        "sources": [
            {"name": each.name, "state": each.state, "reason": printable(each.reason) if viewer.sees_all else ""}
            for each in window.histories.values()
        ],
        "blind_spots": list(dict.fromkeys(map(printable, unseen))),
    }


def _with_steps(gpu: GpuJson, verdict: Verdict, viewer: Viewer) -> dict[str, Any]:
    """Adds each finding's `action` as a list of `steps`, since the page folds all but the first away."""
    if viewer.sees(verdict):
        steps = [[printable(step) for step in advice(verdict, each).steps] for each in verdict.findings]
    else:
        steps = [[each["action"]] for each in gpu["findings"]]
    return {**gpu, "findings": [{**each, "steps": own} for each, own in zip(gpu["findings"], steps, strict=True)]}


def _stage(name: str, figures: list[str], gpus: Sequence[GpuJson]) -> dict[str, Any]:
    """Describes one stage of the pipeline. Its `limits` are the GPUs that it holds back."""
    blamed = [(gpu["gpu"], it) for gpu in gpus for it in gpu["findings"] if _stage_of(Cause(it["cause"])) == name]
    findings = [finding for _, finding in blamed]
    return {
        "name": name,
        "figures": [printable(figure) for figure in figures if figure],
        "limits": list(dict.fromkeys(gpu for gpu, _ in blamed)),
        "evidence": next(iter(findings[0]["evidence"]), "") if findings else "",
    }


def _stage_of(cause: Cause) -> str:
    return "PCIe" if cause is Cause.PCIE else _STAGES.get(cause.subsystem, cause.subsystem.title())


def _figures(facts: Facts, report: NodeSignals, gpus: Sequence[GpuJson]) -> dict[str, list[str]]:
    """Returns the host-wide figures of each pipeline stage, in the page's order. An unknown figure is ""."""

    def ratio(value: float | None, what: str) -> str:
        return "" if value is None else f"{percent(value)} {what}"

    def flow(values: Iterable[float | None], what: str) -> str:
        numbers = [value for value in values if value is not None]
        return f"{size(sum(numbers))}/s {what}" if numbers else ""

    host = report.host
    # The busy share comes from the verdicts, so that it agrees with the GPUs' cards while a verdict is being held.
    busy = [gpu["busy_ratio"] for gpu in gpus if gpu["busy_ratio"] is not None]
    devices = [each for each in report.storage if not _ON_ANOTHER_DEVICE.fullmatch(each.device)]
    copied = (each.whole_window.pcie_rates.get("receive") for each in facts.gpus)
    return {
        "Storage": [
            flow((each.bytes_per_second.get("read") for each in devices), "read"),
            ratio(host.cpu_iowait_ratio, "iowait"),
        ],
        "Memory": [
            ratio(host.memory_available_ratio, "available"),
            flow([total(host.swap_bytes_per_second)], "swapped"),
        ],
        "CPU": [ratio(host.cpu_busy_ratio, "busy"), ratio(host.cpu_busiest_core_ratio, "busiest core")],
        "Program": [],
        "PCIe": [flow(copied, "to the GPUs")],
        "GPU": [ratio(sum(busy) / len(busy) if busy else None, "busy")],
        "Network": [
            flow(
                (total(each.bytes_per_second) for each in report.interfaces),
                "of IP traffic with other hosts",
            ),
            flow((total(each.bytes_per_second) for each in report.ports), "RDMA"),
        ],
    }
