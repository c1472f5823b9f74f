"""No content of any file makes a source crash, or leads to an impossible value."""

import contextlib
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwhy.sources.probe import SourceError
from tests.support.stepped import HOST_SOURCES, probe_of, scrape_of

JUNK = st.one_of(
    st.binary(max_size=12),
    st.sampled_from([b"", b" ", b"\n", b"-1", b"0", b":", b"nan", b"\xc2\xb2", b"\xd9\xa3", b"\x1c", b"\\000", b"\r"]),
    st.sampled_from([str(2**bits - 1).encode() for bits in (32, 62, 63, 64, 9000)]),
)


@settings(max_examples=400)
@given(data=st.data())
def test_a_damaged_file(tree, data):
    files = sorted(path for path in tree.root.rglob("*") if path.is_file())
    file = data.draw(st.sampled_from(files + [path for path in files if "proc" in path.parts] * 4))
    original = file.read_bytes()
    start = data.draw(st.integers(0, len(original)))
    damaged = original[:start] + data.draw(JUNK) + original[start + data.draw(st.integers(0, 20)) :]
    readings = []
    try:
        for at, content in enumerate((original, damaged)):
            file.write_bytes(content)
            for source in HOST_SOURCES.values():
                with contextlib.suppress(SourceError):
                    readings.append((at, source.read(probe_of(tree.root))))
    finally:
        file.write_bytes(original)
    for sample in scrape_of(readings).samples:
        assert 0 <= sample.value <= (1 if sample.name.endswith("_ratio") else math.inf), sample
