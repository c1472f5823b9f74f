import re
from typing import get_args

import pytest

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.rules import BY_RULE
from gpuwhy.cli.terminal import render
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.finding import Rule
from gpuwhy.report.sentences import SENTENCES
from tests.diagnosis.cases import CASES
from tests.diagnosis.test_workload_causes import QUEUES
from tests.support.replays import RECORDINGS, diagnosed
from tests.support.scenes import json_of
from tests.support.tools import ROOT


@pytest.mark.parametrize("name", CASES)
def test_a_made_up_case_gets_its_verdict(name):
    case = CASES[name]
    (gpu,) = json_of(case.window, **case.config)
    assert (gpu["cause"], gpu["pattern"]) == (case.cause, case.pattern), gpu
    assert case.is_worded_right(), gpu


def test_a_job_that_has_stopped_is_not_called_free_of_bottlenecks():
    text = render({"gpus": json_of(CASES["shm_full"].window), "jobs": [], "notes": []})
    assert "Stopped: the loader has stopped, and /dev/shm is full" in text


def test_each_pattern_has_a_case_that_finds_it():
    found = {case.pattern for case in CASES.values()}
    found |= {gpu["pattern"] for each in RECORDINGS.values() for gpu in diagnosed(*each)}
    found |= {pattern for _, pattern, _ in QUEUES.values()}
    # These others are tested with the copies, across GPUs, and with the source of VRAM that is left.
    assert set(Pattern) == found - {None} | {"degraded_link", "split_model", "lone_rank", "left_vram"}


def test_each_rule_has_a_title_and_each_kind_of_evidence_a_sentence():
    assert set(get_args(Rule)) <= set(BY_RULE)
    assert set(Evidence.__subclasses__()) == set(SENTENCES)


def test_no_suggested_py_spy_command_pauses_the_job():
    files = [*ROOT.glob("exporter/**/*.py"), *ROOT.glob("docs/*.md"), *ROOT.glob("alerts/*.yml")]
    commands = [each for file in files for each in re.findall(r"py-spy\s+(?:dump|top|record)\W+\S+", file.read_text())]
    assert commands
    assert [each for each in commands if "nonblocking" not in each] == []


def test_a_title_that_extends_another_says_what_stands_for_it_in_alerts():
    assert [each for each in Pattern if "{title}" in each.advice.title and not each.advice.within] == []
