"""Renders a diagnosis for the terminal. The text is made from the JSON, so the two cannot disagree."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from gpuwhy.cli.look import for_the_terminal, painted, table
from gpuwhy.text import counted, percent, shorten

_SOURCE_WIDTH, _BAR_WIDTH = 56, 40
_PEAK_PARTS = {
    "tensor": ("#", "tensor math"),
    "clock": ("~", "clock"),
    "other_work": ("=", "other work"),
    "empty_sms": ("-", "empty SMs"),
    "idle": (".", "idle"),
}


def render(diagnosis: dict[str, Any]) -> str:
    blocks = [[note] for note in diagnosis["notes"]]
    for gpu in diagnosis["gpus"]:
        busy = "" if gpu["busy_ratio"] is None else f"  busy {percent(gpu['busy_ratio'])}"
        job = f"   {_job_name(gpu['job'])}" if gpu["job"] else ""
        head = f"GPU {gpu['gpu']}  {gpu['model'].removeprefix('NVIDIA ')}{busy}{job}"
        blocks.append([head, *filter(None, map(_workload, gpu["workloads"])), *_verdict(gpu), *_peak(gpu)])
    for each in diagnosis["jobs"]:
        job = each["job"]
        blocks.append([*([_job_name(job), *_time(job)] if job else []), *_verdict(each)])
    return "\n\n".join(for_the_terminal([painted(line) for line in block]) for block in blocks)


def _workload(names: dict[str, str]) -> str:
    parts = {
        "user": names["user"],
        "Slurm job": names["hpc_job"] and (names.get("id") or names["hpc_job"]),
        "pod": "/".join(filter(None, (names["workload_namespace"], names["workload_pod"]))),
        "container": names["workload_container"],
    }
    text = ", ".join(f"{kind} {name}" for kind, name in parts.items() if name)
    return text and f"Workload: {text}"


def _job_name(job: dict[str, Any]) -> str:
    workers = f", {counted(job['workers'], 'worker')}" if job["workers"] else ""
    return f"{job['name']} (pid {job['pid']}{workers})"


def _time(job: dict[str, Any]) -> Iterator[str]:
    """Yields a line for each stage of the job, with the activities that took 2% or more of its time."""
    for stage, shares in job["time"].items():
        parts = (f"{activity} {percent(share)}" for activity, share in shares.items() if share >= 0.02)
        yield f"  {'main thread' if stage == 'main' else stage}: {', '.join(parts)}"


def _code(places: list[dict[str, Any]]) -> Iterator[str]:
    """Yields a line for each place in the job's code. Files show their folder only if two have the same name."""
    files = {each["file"] for each in places}
    depth = 1 if len({file.rpartition("/")[2] for file in files}) == len(files) else 2
    locations = [
        f"{'/'.join(each['file'].split('/')[-depth:])}:{each['line']} in {each['function']}" for each in places
    ]
    sources = [shorten(each["source"] or "", _SOURCE_WIDTH) for each in places]
    whose = ["the main thread's" if each["thread"] == "main" else "the workers'" for each in places]
    shares = [f"{percent(each['share'])} of {threads} time" for each, threads in zip(places, whose, strict=True)]
    columns = [locations, sources, shares] if any(sources) else [locations, shares]
    rows = zip(*columns, strict=True)
    return (f"  {line.plain}" for line in table(list(rows), gap=3))


def _peak(gpu: dict[str, Any]) -> Iterator[str]:
    """Yields the bar that splits the GPU's peak FLOPS into tensor math and losses, with its legend and advice."""
    if not (peak := gpu["peak"]) or gpu["cause"] in ("idle", "no_work"):
        return
    edges = [round(_BAR_WIDTH * edge) for edge in accumulate((peak[part] for part in _PEAK_PARTS), initial=0)]
    lengths = (end - start for start, end in pairwise(edges))
    yield f"Peak: [{''.join(mark * length for (mark, _), length in zip(_PEAK_PARTS.values(), lengths, strict=True))}]"
    yield "  " + "  ".join(f"{mark} {name} {peak[part]:.0%}" for part, (mark, name) in _PEAK_PARTS.items())
    if gpu["peak_action"]:
        yield f"  {gpu['peak_action']}"


def _verdict(verdict: dict[str, Any]) -> Iterator[str]:
    findings = verdict["findings"]
    for number, finding in enumerate(findings):
        yield from _finding(finding, is_first=not number, is_alone=len(findings) == 1)
    if len(findings) > 1 and verdict["speedup_limit"]:
        yield f"With all of them fixed, up to {verdict['speedup_limit']:g} times faster"
    for heading, key in (("Also", "remarks"), ("Ruled out", "ruled_out")):
        if verdict[key]:
            yield f"{heading}: {', '.join(verdict[key])}"
    yield from (f"Cannot see: {spot}" for spot in verdict["blind_spots"])


def _finding(finding: dict[str, Any], is_first: bool, is_alone: bool) -> Iterator[str]:
    details = [f"{percent(finding['lost_ratio'])} of the time"] if finding["lost_ratio"] and not is_alone else []
    details += ["while evaluating"] if finding["phase"] == "evaluating" else []
    if finding["subsystem"] != "none":
        heading = "Bottleneck" if is_first else "Next"
        details = [*details, f"{finding['confidence']} confidence"]
    elif finding["pattern"] in ("paused", "shm_full"):
        heading = "Stopped"
    elif finding["cause"] == "unknown":
        heading = "Cannot tell"
    else:
        heading = "No bottleneck" if is_first else "Next"
    yield f"{heading}: {finding['title']}" + (f" ({', '.join(details)})" if details else "")
    yield from _code(finding["code"])
    yield from (f"  {line}" for line in finding["evidence"])
    if finding["action"]:
        yield f"Do: {finding['action']}"
    yield from (f"See: {each}" for each in finding.get("links", ()))
    if finding["speedup_limit"]:
        yield f"Up to {finding['speedup_limit']:g} times faster"
