import inspect
import re

import pytest

from gpuwhy.signals import figures
from tests.diagnosis.sweep import FAR, MADE_UP, NAMES, RECORDED, changes

NEEDED_BY = dict(
    re.findall(r'^(\w+) = .*\n"""[^"]+\.\sNeeded by `(\S+)`\."""', inspect.getsource(figures), re.MULTILINE)
)


@pytest.mark.parametrize("name", NAMES)
def test_each_figure_has_a_reason_and_a_run_or_case_that_needs_it(name):
    subject = NEEDED_BY[name]
    say = (RECORDED | MADE_UP)[subject]
    assert any(changes(name, FAR, {subject: say}, {subject: say()}))
