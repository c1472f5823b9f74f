"""What a report says, and that a job's own words stay text in each of its forms."""

import json
import re
import time
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwhy.cli.main import main
from gpuwhy.cli.report_text import as_text
from gpuwhy.history.documents import as_json, parse_answer
from gpuwhy.model.answer import Answer, Question
from gpuwhy.report.accounts import reports
from gpuwhy.report.blocks import as_markdown
from gpuwhy.report.html import as_html, data_in
from gpuwhy.report.rankings import overview
from gpuwhy.text import lasting
from tests.diagnosis.stories import EMPTY, FED, PREPARES, READS, Story
from tests.history.accounts import accounts_in, kept, made_up_account, owner, with_owners

HOSTILE = "</script><img src=x onerror=alert(1)> [a](http://b) | ``@c`` \x1b[2J\n# d"
REPORT = """\
Job 12 of user1
===============
It ran python with 1 GPU (H100 80GB HBM3) on the node node1 for 2 min 20 s, from 2026-12-26 00:00:08 UTC.
It lost 76 s of its 2 min 20 s of GPU time (54%).
GPU busy 45%; MFU 27% (estimated); peak VRAM 20 GiB; energy 16 Wh.
It slowed down: in its last third, its GPU's busy share was 45% of that in its first.

Where its GPU time went
                        GPU time  Share
  not lost                  64 s    46%  #########
  reading from storage      48 s    34%  #######
  starting up               28 s    20%  ####

Timeline
"""


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def test_the_report_of_a_job_that_starts_works_and_then_waits_for_its_disk():
    story = Story((EMPTY * 8, PREPARES * 28, FED * 32, READS * 80, EMPTY * 6), gpu={"power_watts": 400})
    found = accounts_in(kept(with_owners(story.windows, lambda at, pids: [owner(*pids, job="12")] * bool(pids))))
    text = as_text(reports(Answer(jobs=list(found.values()))))
    assert text.startswith(REPORT)
    assert re.findall(r"(\d\d:\d\d) +(\d+) s +\d+% +(\d+)%", text) == [
        ("00:08", "28", "100"),
        ("00:36", "32", "0"),
        ("01:08", "80", "60"),
    ]
    assert re.findall(r"\d\. .*", text) == [
        "1. Storage reads (48 s lost, 34%; up to 1.9 times faster without it, or 53 s less)",
        "2. The job is starting: it imports, loads weights or compiles (28 s lost, 20%)",
    ]


def test_unwatched_time_and_an_unseen_end_are_said():
    account = replace(made_up_account("5", lost=0.0), unwatched_seconds=600, end_was_seen=False)
    text = as_text(reports(Answer(jobs=[account])))
    assert all(
        each in text for each in ("did not watch a further 10 min", "may have run for longer", "Nothing: no cause")
    )


def test_time_that_is_not_judged_yet_is_not_called_healthy():
    answer = Answer(jobs=[replace(made_up_account("5", lost=0.0), open_seconds=100, ended=None)])
    text = as_text([*reports(answer), *overview(answer, set(Question), 0)])
    assert (text.count("too early to say"), "lost none" in text, "Nothing" in text) == (3, False, False)


def test_lengths_of_time():
    seconds = (0, 119, 119.6, 135, 599.7, 7169, 7200, 4_000_000)
    assert list(map(lasting, seconds)) == [
        "0 s",
        "119 s",
        "2 min",
        "2 min 15 s",
        "10 min",
        "119 min",
        "2.0 h",
        "1,111 h",
    ]


def test_a_jobs_own_words_stay_text():
    answer = Answer(jobs=[made_up_account(HOSTILE, user=HOSTILE, text=HOSTILE)], notes=[HOSTILE])
    blocks = [*reports(answer), *overview(answer, set(Question), 0)]
    assert "\x1b" not in as_text(blocks)
    outside_code = re.sub(r"(?<!\\)(`+).+?(?<!`)\1(?!`)", "", as_markdown(blocks))
    assert not re.search(r"(?<!\\)[<\[]|@c|\n# d|\x1b", outside_code)

    page, tags, parser = as_html(HOSTILE, blocks, json.dumps(as_json(answer))), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page)
    assert ("img" in tags, "a" in tags, tags.count("script"), "rect" in tags) == (False, False, 1, True)
    assert parse_answer(data_in(page)).jobs[0].user == HOSTILE


@settings(max_examples=150)
@given(st.data())
def test_any_figure_in_an_answer_is_refused_or_shown(data):
    text = json.dumps(as_json(Answer(jobs=[replace(each := made_up_account("5"), timeline=each.timeline[:2])])))
    number = data.draw(st.sampled_from(list(re.finditer(r"(?<=: )[\d.]+|null|\[\]", text))))
    other = data.draw(st.sampled_from(["0", "-0.5", "-5", "1e-300", "1e29", "1e999", "NaN", "9" * 400, "null", '""']))
    try:
        answer = parse_answer(text[: number.start()] + other + text[number.end() :])
    except ValueError:
        return
    blocks = [*reports(answer), *overview(answer, set(Question), 0)]
    assert all(
        "5" in each and len(each) < 20_000 for each in (as_text(blocks), as_markdown(blocks), as_html("", blocks))
    )


@pytest.fixture
def report(tmp_path):
    def write(name, account):
        answer = Answer(jobs=[account])
        data = json.dumps(as_json(answer))
        (tmp_path / name).write_text(
            as_html("", reports(answer), data) if name.endswith("html") else f"\ufeff{data}\r\n"
        )
        return str(tmp_path / name)

    return write


def test_two_reports_are_compared(report, capsys):
    slow, fast = report("slow.html", made_up_account("1", 60.0)), report("fast.json", made_up_account("2", 12.0))
    assert main(["compare", slow, fast, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["result"], found["lost_ratio"]) == ("better", {"cpu_main": {"before": 0.5, "after": 0.1}})
    assert found["next_bottleneck"]["pattern"] == "host_compute"
    assert main(["compare", fast, slow, "--fail-on-regression"]) == 1
    crashed = report("crashed.json", replace(made_up_account("3", 1.0), exit_status=1))
    assert main(["compare", slow, crashed, "--fail-on-regression"]) == 2
    assert "The job in AFTER failed" in capsys.readouterr().out
    timed_out = report("timed_out.json", replace(made_up_account("4", 1.0), exit_status=-15))
    assert main(["compare", slow, timed_out, "--fail-on-regression"]) == 0


@pytest.mark.parametrize(
    ("name", "text"), [("a.md", "# Job 5"), ("a.json", "{}"), ("a.json", '{"jobs": []}'), ("a.html", "")]
)
def test_a_file_without_one_account_is_refused(tmp_path, capsys, name, text):
    (tmp_path / name).write_text(text)
    assert main(["compare", str(tmp_path / name), str(tmp_path / name)]) == 2
    assert "give a .json or .html file" in capsys.readouterr().err


def test_a_name_with_raw_bytes_can_be_sent_as_utf_8():
    sent = json.dumps(as_json(Answer(jobs=[], notes=["caf\udce9"])), ensure_ascii=False).encode()
    assert parse_answer(sent).notes == ["caf\\udce9"]
