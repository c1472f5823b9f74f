"""Holds what gpuwhy said of a run against the truth."""

from typing import NamedTuple

PAGES = ("GpuJobHung", "GpuHardwareSlowSevere", "GpuSharedResourceSlowSevere")
LOSS_WITHIN = 0.1
# A job that loses nothing is measured against this share of its time, since no error is small beside 0.
LEAST_LOSS = 0.2


class Score(NamedTuple):
    is_right: bool
    """The situation, the rank with its node, GPU and pid, and the cause are all right."""
    loss_error: float | None
    notified_once: bool | None
    false_pages: int
    remarks: list[str]


def score(scenario, result, way):
    said, remarks = result["said"][way], []
    if not (account := said["account"]):
        return Score(False, None, None, 0, ["no account"])
    verdict = account["verdict"] or {"situation": "none", "culprit": None}
    place = verdict["culprit"] and [verdict["culprit"][name] for name in ("node", "gpu", "pid")]
    truth = result["culprit"] and [f"n{result['culprit'][0]}", *result["culprit"][1:]]
    cause = next((each["cause"] for each in account["findings"] if each["cause"] not in ("starting", "idle")), None)
    rank = verdict["culprit"] and verdict["culprit"]["rank"]
    checks = [
        ("situation", verdict["situation"], scenario.situation),
        ("place", place, truth),
        ("ids", len(said["ids"]), 1),
    ]
    checks += [("cause", cause, scenario.cause)] * bool(scenario.cause) + [("rank", rank, scenario.rank)] * (
        rank is not None
    )
    remarks += [f"{name} {got}, not {wanted}" for name, got, wanted in checks if got != wanted]
    is_right, error = not remarks, None
    if scenario.has_timed_loss:
        lost = sum(seconds for cause, seconds in account["lost_seconds"].items() if cause not in ("starting", "idle"))
        error = (lost - result["lost_seconds"]) / max(result["lost_seconds"], LEAST_LOSS * account["held_seconds"])
    if "notifications" not in said:
        return Score(is_right, error, None, 0, remarks)
    names = sorted(each["commonLabels"]["alertname"] for each in said["notifications"])
    texts = " ".join(text for each in said["notifications"] for text in each["alerts"][0]["annotations"].values())
    names_the_rank = not (truth and names) or f"on node {truth[0]}, GPU {truth[1]}" in texts
    remarks += [f"notified of {names}"] * (names != sorted(scenario.notified)) + ["no rank is named"] * (
        not names_the_rank
    )
    false_pages = sum(
        each["receiver"] == "page" and each["commonLabels"]["alertname"] not in scenario.notified
        for each in said["notifications"]
    )
    is_once = names == sorted(scenario.notified) and names_the_rank and not said["complaints"]
    return Score(is_right, error, is_once, false_pages, [*remarks, *said["complaints"][:1]])


def line(name, way, found):
    error = "     " if found.loss_error is None else f"{found.loss_error:+5.0%}"
    is_fine = found.is_right and found.notified_once is not False and abs(found.loss_error or 0) <= LOSS_WITHIN
    return f"{'ok  ' if is_fine else 'MISS'} {name:34} {way:6} loss {error}  {'; '.join(found.remarks)}"


def summary(way, scores):
    """Gives a line, and whether all targets are met."""
    errors = [abs(each.loss_error) for each in scores if each.loss_error is not None]
    right, close = sum(each.is_right for each in scores), sum(each <= LOSS_WITHIN for each in errors)
    once, pages = sum(each.notified_once is not False for each in scores), sum(each.false_pages for each in scores)
    text = f"{way:6} right in {right} of {len(scores)}; loss within 10% in {close} of {len(errors)}"
    text += f" (worst {max(errors, default=0):.0%})"
    text += f"; notified rightly in {once}; {pages} false pages" * (way != "parts")
    return text, right >= 0.95 * len(scores) and close == len(errors) and once == len(scores) and not pages
