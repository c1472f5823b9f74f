"""Runs a script in the guest, with shell functions that start the exporter and jobs and keep its scrapes."""

import shutil
import sys
from pathlib import Path

from tests import nvml_double
from tests.kernel.guest import KERNEL, run_in_a_guest
from tests.support import gpu_job
from tests.support.processes import Scrape

GPUWHY = f"{sys.executable} -P {Path(__file__).with_name('hurried.py')}"
# `settled NAME` waits until the exporter has read the counters as they now stand. `watch NAME` waits until its window
# holds only the present state, and keeps three scrapes. `serve` runs below the command in `$inside`, if there is one.
# `job GPU CGROUP WORK` starts `job.py`. `slow_files` puts /mnt/samples on a slow disk.
# The stand-in's files move into RAM, since the shared folder is slow.
PRELUDE = f"""
    load() {{ modprobe --dirname={KERNEL} --all "$@"; }}
    scrape() {{
        busybox wget -q -O "$1.metrics" http://127.0.0.1:19473/metrics && cut -d' ' -f1 /proc/uptime >"$1.time"
    }}
    settled() {{ sleep 6; scrape "$1"; }}
    watch() {{
        sleep 20; scrape "$1.first"; sleep 4; scrape "$1.second"; sleep 4; scrape "$1"
        busybox wget -q -O "$1.json" http://127.0.0.1:19473/api/v1/diagnosis
    }}
    serve() {{
        $inside {GPUWHY} serve --web.listen-address=127.0.0.1:19473 --window=12s "$@" 2>served &
        exporter=$!
        until scrape first 2>/dev/null; do kill -0 $exporter; sleep 2; done
    }}
    job() {{
        gpu=$1 group=/sys/fs/cgroup/$2; shift 2
        STEP=${{STEP:-0.25}} LOCAL_RANK=$gpu sh -c "echo \\$\\$ >$group/cgroup.procs; exec $JOB $*" &
    }}
    slow_files() {{
        load brd dm_delay ext4 crc32c_generic
        mkdir -p /run/lock
        dmsetup create slow --noudevsync --table "0 $(blockdev --getsz /dev/ram0) delay /dev/ram0 0 5"
        mkfs.ext4 -q -O ^has_journal /dev/dm-0
        mount /dev/dm-0 /mnt
        head -c 12M /dev/zero >/mnt/samples
        sync; echo 1 >/proc/sys/vm/drop_caches
    }}
    ip link set lo up
    cp -a gpu /run/gpu
    mount --bind /run/gpu gpu
"""


def run_beside_gpus(folder, script, count=1, model=None, **options):
    """The stand-in GPUs follow the jobs' steps. `model` changes their keys."""
    (shared := folder / "gpu").mkdir()
    keys = [each | (model or {}) for each in gpu_job.gpus_for(shared, count, nvml_double.H100)]
    gpus = nvml_double.NvmlDouble(nvml_double.build(shared), shared / "state", *keys)
    for each in (gpu_job.__file__, Path(__file__).with_name("job.py")):
        shutil.copy(each, shared)
    job = f"{sys.executable} -S {shared}/job.py {shared}"
    run_in_a_guest(folder, PRELUDE + script, gpus.environment | {"JOB": job}, **options)


def scraped(folder, name):
    return Scrape((folder / f"{name}.metrics").read_text())
