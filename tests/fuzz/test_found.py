from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_and_what_once_broke_a_reader_raise_nothing(name):
    target, seeds = TARGETS[name]
    for data in (*seeds, *(file.read_bytes() for file in Path(__file__).with_name("found").glob(f"{name}.*"))):
        target(data)
