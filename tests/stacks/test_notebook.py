"""A cell's text comes from IPython's history. The names are those that ipykernel gave to these cells."""

import json
import os
import sqlite3

import pytest

from gpuwhy.sources.stacks.notebook import cell_in
from gpuwhy.sources.stacks.process import Process

CELLS = {3427300630: "x = 1", 140311047: "\n\nfor é in range(3):\n    step()\n"}


@pytest.fixture
def owner(tmp_path):
    (tmp_path / "profile_default").mkdir()
    with sqlite3.connect(tmp_path / "profile_default/history.sqlite") as history:
        history.execute("CREATE TABLE history (session, line, source, source_raw)")
        history.executemany("INSERT INTO history VALUES (1, ?, '', ?)", enumerate(map(str.rstrip, CELLS.values()), 1))
    process = Process(os.getpid())
    process._environment = b"IPYTHONDIR=" + bytes(tmp_path)
    return process


def test_a_cell_has_its_number_and_its_lines(owner):
    assert [cell_in(f"/tmp/ipykernel_77/{name}.py", owner) for name in (*CELLS, 5)] == [
        ("Cell In[1]", ["x = 1"]),
        ("Cell In[2]", ["for é in range(3):", "    step()"]),
        None,
    ]


@pytest.mark.parametrize("damage", [b"", b"SQLite format 3\0" + bytes(200)])
def test_a_history_that_cannot_be_read_gives_no_text(owner, tmp_path, damage):
    (tmp_path / "profile_default/history.sqlite").write_bytes(damage)
    assert cell_in(f"/tmp/ipykernel_77/{next(iter(CELLS))}.py", owner) is None


def test_a_notebook_that_a_program_runs_has_no_history_but_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.ipynb").write_text('{"cells": [3]}')
    cells = [{"source": each.splitlines(keepends=True)} for each in ("# Title", *CELLS.values())]
    (tmp_path / "train.ipynb").write_text(json.dumps({"cells": cells}))
    name, lines = cell_in("/tmp/ipykernel_77/140311047.py", Process(os.getpid()))
    assert (name, lines[1]) == ("train.ipynb, cell 3", "    step()")
