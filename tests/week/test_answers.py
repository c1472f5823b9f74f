"""Half a day of the made-up cluster. `make week` scores a whole week."""

import contextlib

import pytest

from tests.week import reruns
from tests.week.answers import Week, errors


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Week(stack, tmp_path_factory.mktemp("week"), seed=0, minutes=720)


def test_the_commands_and_the_panels_agree_with_each_other_and_the_truth(week):
    for question, (truth, command, panel) in week.rankings().items():
        assert sum(abs(command.get(it, 0) - each) for it, each in truth.items()) < 0.02 * sum(truth.values()), question
        assert max(abs(each) for row, each in errors(command, panel).items() if row in panel) < 1e-4, question
    assert week.idle() == week.truth.idle != {}
    answer = week.command("--by=node")
    assert answer["nodes"][0]["name"] == "node1"
    assert answer["nodes"][0]["waited_seconds"] > answer["nodes"][0]["lost_seconds"]["thermal"] / 2
    assert sum(it["charged_to"]["node"] for it in answer["nodes"]) == pytest.approx(
        answer["totals"]["charged_to"]["node"]
    )
    assert "The records reach back only 12." in week.text("--by=fix", "--since=7d")


def test_planted_slowdowns_are_flagged_and_unchanged_reruns_are_not(tmp_path):
    found, falsely = reruns.score(tmp_path, seed=0, names=40, varies_by=0.02, slower_by=(0.15, 0.5))
    assert (found >= 0.9, falsely < 0.02) == (True, True)
