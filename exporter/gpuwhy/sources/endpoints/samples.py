"""Picks the wanted samples out of Prometheus's text format.

The format is described in https://prometheus.io/docs/instrumenting/exposition_formats/.
"""

import re
from collections import defaultdict
from collections.abc import Collection

from prometheus_client.parser import text_string_to_metric_families

from gpuwhy.sources.host_reader import SourceError

MAX_SAMPLES = 5000
_LONGEST_LINE, _MOST_TEXT = 4096, 2**20
_LARGEST = 1e30

Samples = dict[str, list[tuple[dict[str, str], float]]]
"""This maps a metric's name to the labels and the value of each of its series."""


def parse(text: str, names: Collection[str]) -> Samples:
    """Returns the samples of the metrics in `names`.

    One garbled line among them raises SourceError, since a sum without one of its parts would fall and later jump.
    """
    # The library's parser is slow, so it is given only the wanted lines.
    lines = re.findall(rf"^(?:{'|'.join(map(re.escape, names))})[{{ \t][^\r\n]*", text, re.MULTILINE)
    if (
        len(lines) > MAX_SAMPLES
        or sum(map(len, lines)) > _MOST_TEXT
        or any(len(line) > _LONGEST_LINE for line in lines)
    ):
        raise SourceError(f"it has more than {MAX_SAMPLES} of the wanted series, or overlong ones")
    try:
        found = [sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]
    except (ValueError, LookupError, OverflowError):
        raise SourceError("its metrics are garbled") from None
    samples: Samples = defaultdict(list)
    for sample in found:
        if 0 <= sample.value < _LARGEST:  # This also drops NaN, by which an endpoint says that it does not know.
            samples[sample.name].append((sample.labels, float(sample.value)))
    return dict(samples)
