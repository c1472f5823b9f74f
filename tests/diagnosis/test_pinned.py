"""The whole JSON for every recording, so that a change to any verdict shows in review. UPDATE_GOLDEN=1 rewrites it."""

import json
import os
from itertools import groupby
from pathlib import Path

from tests.support.replays import RECORDINGS, diagnosed, served

PINNED = Path(__file__).with_name("pinned.json")


def said(path, seconds):
    causes = ("+".join(gpu["cause"] for gpu in gpus) for gpus in served(path, seconds))
    return {
        "diagnose": diagnosed(path, seconds),
        "serve": ", ".join(f"{cause} for {len(list(run))} s" for cause, run in groupby(causes)),
    }


def test_every_recording_gets_the_pinned_json():
    text = json.dumps({name: said(*each) for name, each in RECORDINGS.items()}, indent=1)
    if os.environ.get("UPDATE_GOLDEN"):
        PINNED.write_text(f"{text}\n")
    assert json.loads(text) == json.loads(PINNED.read_text())
