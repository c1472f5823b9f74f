"""Compares a report's findings with the timed truth. These rules were fixed before any result was seen."""

from statistics import median

TARGET = 0.9
LARGE_FROM = 0.15
TOLERANCE = 0.08
FALSE_FROM = 0.05
BLAMES_NOTHING = ("none", "idle", "starting", "unknown")
OFF_DESIGN_BY = 0.1


def is_off_design(truth):
    gaps = (abs(problem["share"] - problem["design"]) for problem in truth["problems"])
    return max(truth["other_idle"], *gaps) > OFF_DESIGN_BY


def parts_of(finding, problems):
    """Splits a finding among the problems whose planted lines it shows, in proportion to the lines' shares."""
    weights = {}
    for problem in problems:
        planted = {tuple(place) for place in problem["lines"]}
        if shares := [line["share"] for line in finding["code"] if (line["file"], line["line"]) in planted]:
            weights[problem["name"]] = sum(shares)
    total = sum(weights.values())
    return {name: weight / total if total else 1 / len(weights) for name, weight in weights.items()}


def score(truth, report):
    """A problem that is not found has a reported share of 0, so all of its true share is error."""
    account = report["jobs"][0] if report["jobs"] else {"findings": []}
    causes = {problem["name"]: problem["causes"] for problem in truth["problems"]}
    reported, false = {}, []
    for finding in account["findings"]:
        cause, share = finding["cause"], finding["lost_seconds"] / account["held_seconds"]
        parts = parts_of(finding, truth["problems"])
        accepting = {name for name in causes if cause in causes[name]}
        for name in accepting & parts.keys():
            reported[name] = reported.get(name, 0) + share * parts[name]
        misnamed = sorted(parts.keys() - accepting)
        if misnamed or (cause not in BLAMES_NOTHING and share >= FALSE_FROM and not accepting):
            false.append({"cause": cause, "pattern": finding["pattern"], "share": share, "lines_of": misnamed})
    problems = [
        problem | {"found": problem["name"] in reported, "reported": reported.get(problem["name"], 0)}
        for problem in truth["problems"]
    ]
    return truth | {"problems": problems, "false": false}


def large_problems(result):
    return [problem for problem in result["problems"] if problem["share"] >= LARGE_FROM]


def is_complete(result):
    return all(problem["found"] for problem in large_problems(result))


def error_of(problem):
    return abs(problem["reported"] - problem["share"])


def text(set_name, result):
    """Takes a scored result, or a truth alone."""
    head = f"{set_name} {result['job']}: held {result['held_seconds']:.0f} s, {result['other_idle']:.0%} idle elsewhere"
    if "false" in result:
        head += ", all found" if is_complete(result) else ", INCOMPLETE"
    lines = [head + "  (off design)" * is_off_design(result)]
    for problem in result["problems"]:
        line = f"  {problem['name']:16}design {problem['design']:4.0%}  true {problem['share']:4.0%}"
        if "found" in problem:
            line += f"  reported {problem['reported']:4.0%}" if problem["found"] else "  NOT FOUND"
            line += f"  off by {100 * error_of(problem):.1f} points" + " (too small to count)" * (
                problem["share"] < LARGE_FROM
            )
        lines.append(line)
    for each in result.get("false", ()):
        shown = f", with the lines of {' and '.join(each['lines_of'])}" * bool(each["lines_of"])
        lines.append(f"  FALSE {each['cause']} ({each['pattern'] or 'no pattern'}) {each['share']:.0%}{shown}")
    return "\n".join(lines)


def summary(name, results):
    """Gives the text for one set, and whether it met the targets. A job that is off design still counts."""
    complete, false = sum(map(is_complete, results)), sum(len(result["false"]) for result in results)
    errors = [error_of(problem) for result in results for problem in large_problems(result)]
    close = sum(error <= TOLERANCE for error in errors)
    spread = f"{100 * max(errors):.1f} and {100 * median(errors):.1f} points" if errors else "-"
    rows = (
        (
            f"jobs with every problem of {LARGE_FROM:.0%} or more found",
            f"{complete} of {len(results)} (target {TARGET:.0%})",
        ),
        (f"those problems' shares within {100 * TOLERANCE:.0f} points", f"{close} of {len(errors)} (target all)"),
        ("their worst and median error", spread),
        ("false findings", f"{false} (target none)"),
        ("jobs off design", f"{sum(map(is_off_design, results))} of {len(results)}"),
    )
    met = complete >= TARGET * len(results) and close == len(errors) and not false
    return "\n".join([name, *(f"  {label:47}{value}" for label, value in rows)]), met
