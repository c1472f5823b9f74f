"""Shell functions with which a script in the guest starts the exporter and keeps its scrapes."""

import sys
from pathlib import Path

from tests.kernel.guest import KERNEL
from tests.support.processes import Scrape

GPUWHY = Path(sys.executable).with_name("gpuwhy")
# `settled NAME` waits until the exporter has read the counters as they now stand. `serve` runs below the
# command in `$inside`, if there is one.
PRELUDE = f"""
    load() {{ modprobe --dirname={KERNEL} --all "$@"; }}
    scrape() {{ busybox wget -q -O "$1.metrics" http://127.0.0.1:19473/metrics; }}
    settled() {{ sleep 6; scrape "$1"; }}
    serve() {{
        $inside {GPUWHY} serve --web.listen-address=127.0.0.1:19473 --window=12s "$@" 2>served &
        exporter=$!
        until scrape first 2>/dev/null; do sleep 2; done
    }}
    ip link set lo up
"""


def scraped(folder, name):
    return Scrape((folder / f"{name}.metrics").read_text())
