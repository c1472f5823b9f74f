from collections import Counter

from gpuwhy.model.cause import Cause

TARGET = 0.95
_GATE = 0.9


def is_off_design(result):
    """The fault did not starve the GPU, so the run proves nothing. A healthy run counts whatever its busy share."""
    return result["set"] != "made up" and result["true_cause"] != "none" and result["true_duty"] >= _GATE


def line(result):
    outcome = "off design" if is_off_design(result) else "right" if result["right"] else "WRONG"
    after = "" if result["seconds"] is None else f" after {result['seconds']:g} s"
    pattern = f" ({result['pattern']})" if result["pattern"] else ""
    return (
        f"{result['scenario']:<40} duty {result['true_duty']:4.0%}  {result['true_cause']:<16}"
        f" {outcome:<10} {' > '.join(result['said'])}{pattern}{after}"
    )


def summary(results):
    """The tables, and whether the targets are met."""
    counted = [result for result in results if not is_off_design(result)]
    lines = [f"{'':<22}{'gpuwhy':>10}{'fixed thresholds':>20}{'host pressure':>16}"]
    for name in dict.fromkeys(result["set"] for result in results):
        for kind in ("faulted", "healthy"):
            runs = [each for each in counted if each["set"] == name and _kind(each) == kind]
            if runs:
                scores = [
                    sum(each["right"] for each in runs),
                    _baseline(runs, "fixed_thresholds"),
                    _baseline(runs, "host_pressure"),
                ]
                cells = "".join(
                    f"{f'{score}/{len(runs)}':>{width}}" for score, width in zip(scores, (10, 20, 16), strict=True)
                )
                lines.append(f"{f'{name}, {kind}':<22}{cells}")
    lines += ["", f"{'true cause':<18}{'gpuwhy named':<46}{'fixed thresholds':<46}host pressure"]
    for cause in Cause:
        runs = [each for each in counted if each["true_cause"] == cause]
        if runs:
            tallies = (Counter(each[key] for each in runs) for key in ("named", "fixed_thresholds", "host_pressure"))
            cells = (", ".join(f"{name} {count}" for name, count in tally.most_common()) for tally in tallies)
            lines.append(f"{cause:<18}" + "".join(f"{cell:<46}" for cell in cells).rstrip())
    off_design = [result["scenario"] for result in results if is_off_design(result)]
    lines += ["", f"Off design, and not counted: {', '.join(off_design)}"] if off_design else []

    real = [each for each in counted if each["set"] != "made up"]
    faulted = [each["right"] for each in real if _kind(each) == "faulted"]
    met = sum(faulted) >= TARGET * len(faulted) and all(each["right"] for each in real if _kind(each) == "healthy")
    return "\n".join(lines), met


def _kind(result):
    return "healthy" if result["true_cause"] == "none" else "faulted"


def _baseline(runs, method):
    return sum(each[method] == Cause(each["true_cause"]).subsystem for each in runs)
