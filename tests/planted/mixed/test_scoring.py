"""The scoring rules on made-up reports, and the markers of every job."""

from pathlib import Path

import pytest
from pytest import approx

from tests.planted.mixed import scores
from tests.planted.mixed.held_out.table import JOBS as HELD_OUT
from tests.planted.mixed.job import with_sections
from tests.planted.mixed.known.table import JOBS as KNOWN


def scored(*findings):
    """Each finding is a cause, the seconds lost out of 100, and the share of each line."""
    problems = [
        {"name": name, "causes": [cause], "share": share, "design": share, "lines": [["train.py", line]]}
        for name, cause, share, line in (("a", "cpu_main", 0.3, 1), ("b", "cpu_main", 0.2, 2), ("c", "network", 0.1, 3))
    ]
    losses = [
        {
            "cause": cause,
            "pattern": None,
            "lost_seconds": seconds,
            "code": [{"file": "train.py", "line": line, "share": share} for line, share in lines.items()],
        }
        for cause, seconds, lines in findings
    ]
    return scores.score({"problems": problems, "other_idle": 0}, {"jobs": [{"held_seconds": 100, "findings": losses}]})


def test_findings_are_split_by_their_lines_and_summed():
    result = scored(("cpu_main", 40, {1: 0.3, 2: 0.1, 9: 0.1}), ("cpu_main", 10, {2: 0.1}))
    assert [problem["reported"] for problem in result["problems"]] == approx([0.3, 0.2, 0])
    assert scores.summary("set", [result])[1]


@pytest.mark.parametrize(
    "findings",
    [
        [("cpu_main", 50, {1: 0.3})],
        [("cpu_main", 39, {1: 0.3}), ("cpu_main", 20, {2: 0.2})],
        [("cpu_main", 50, {1: 0.3, 2: 0.2}), ("swap", 5, {})],
    ],
    ids=["a line is missing", "a share is off", "a finding is false"],
)
def test_a_miss_fails_the_set(findings):
    assert not scores.summary("set", [scored(*findings)])[1]


@pytest.mark.parametrize(
    ("finding", "is_false"),
    [
        (("swap", 4, {}), False),
        (("unknown", 50, {}), False),
        (("network", 50, {}), False),
        (("network", 1, {1: 1}), True),
    ],
)
def test_which_findings_are_false(finding, is_false):
    assert bool(scored(finding)["false"]) == is_false


def test_a_timed_statement_keeps_its_text_and_its_lines_are_renumbered():
    code, names = with_sections("for x in y:  # planted: a\n    f(x)\ng()  # planted: b\n", {"a": 1})
    assert code == "with section(1):\n    for x in y:\n        f(x)\ng()\n"
    assert names == {2: "a", 3: "a", 4: "b"}


def test_every_job_has_its_markers_and_its_copy_compiles(tmp_path):
    for set_name, jobs in (("known", KNOWN), ("held_out", HELD_OUT)):
        for job in jobs:
            _, planted = job.copy(set_name, tmp_path / job.name)
            for file in {file for lines in planted.values() for file, _ in lines}:
                code = Path(file).read_text()
                assert "# planted" not in code
                compile(code, file, "exec")
