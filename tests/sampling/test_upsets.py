"""The machine changes under the real process. Every scrape answers, and no counter falls."""

import shutil
import signal
import subprocess
import time

from pytest import approx

from gpuwhy.cli.options import open_recording
from tests.nvml_double import H100
from tests.support.made_up_hardware import add_process
from tests.support.processes import GPUWHY, children_of
from tests.support.steady import Counters
from tests.support.tools import need_root, tool

SHIFTED_CLOCK = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *out) {
    long shift = 0, status = syscall(SYS_clock_gettime, clock, out);
    FILE *file = clock == CLOCK_REALTIME ? fopen(getenv("CLOCK_SHIFT"), "r") : NULL;
    if (file && fscanf(file, "%ld", &shift) == 1) out->tv_sec += shift;
    if (file) fclose(file);
    return status;
}
"""


def watching(exporter):
    counters = Counters()
    return lambda condition: exporter.scrape_when(lambda scrape: condition(counters(scrape)))


def test_disks_interfaces_and_cpus_come_go_and_start_again(tree, serve):
    exporter = serve(*tree.flags, "--no-collector.nvml")
    when = watching(exporter)
    tree.advance_to(500)
    when(lambda scrape: scrape.get("storage_operations_total", device="sda", operation="read") == 300_000)
    shutil.move(tree.root / "sys/class/infiniband/mlx5_1", tree.root / "away")
    tree.write_all(
        {
            "proc/diskstats": "8 0 sdz" + " 5" * 11,
            "proc/1/net/dev": "eth9:" + " 7" * 16,
            "proc/stat": "cpu 9 0 9 9 9 0 0 0 0 0\ncpu0 9 0 9 9 9 0 0 0 0 0",
        }
    )
    when(
        lambda scrape: (
            set(scrape.by("storage_operations_total", "device")) == {"sdz"}
            and set(scrape.by("network_bytes_total", "device")) == {"eth9"}
            and (scrape.get("cpu_cores"), scrape.get("rdma_link_lost", device="mlx5_1")) == (1, 1)
        )
    )
    shutil.move(tree.root / "away", tree.root / "sys/class/infiniband/mlx5_1")
    tree.advance_to(0)
    when(lambda scrape: (scrape.get("cpu_cores"), scrape.get("rdma_link_lost", device="mlx5_1")) == (2, 0))
    when(lambda scrape: scrape.get("storage_operations_total", device="sda", operation="read") == 300_000)
    tree.advance_to(10)
    when(lambda scrape: scrape.get("storage_latency_seconds", device="sda", operation="read") == approx(0.008))


def test_the_wall_clock_jumps(make_gpus, serve, tree, tmp_path):
    subprocess.run(
        [tool("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "clock.so"],
        input=SHIFTED_CLOCK.encode(),
        check=True,
    )
    gpus = make_gpus(H100 | {"utilization": 50})
    gpus.environment |= {"LD_PRELOAD": f"{tmp_path}/clock.so", "CLOCK_SHIFT": f"{tree.root}/shift"}
    started, exporter = time.monotonic(), serve(gpus=gpus)
    when = watching(exporter)
    for shift in (-(10**8), 10**8):
        tree.write("shift", shift)
        busy = when(lambda scrape: scrape.get("gpu_busy_seconds_total")).get("gpu_busy_seconds_total")
        scrape = when(lambda scrape, busy=busy: scrape.get("gpu_busy_seconds_total") > busy + 1.5)
        assert scrape.get("gpu_utilization_ratio") == approx(0.5)
        assert max(scrape.by("source_age_seconds", "source").values()) < 120
        assert sum(scrape.by("gpu_lost_seconds_total", "cause").values()) < time.monotonic() - started
    exporter.popen.send_signal(signal.SIGHUP)
    when(lambda _: f"time={time.gmtime(time.time() + shift).tm_year}" in exporter.log)


def test_the_process_is_stopped_and_resumed(make_gpus, serve):
    started, exporter = time.monotonic(), serve(gpus=make_gpus(H100 | {"utilization": 50}))
    when = watching(exporter)
    busy = when(lambda scrape: scrape.get("gpu_utilization_ratio")).get("gpu_busy_seconds_total")
    exporter.popen.send_signal(signal.SIGSTOP)
    time.sleep(12)
    exporter.popen.send_signal(signal.SIGCONT)
    scrape = when(lambda scrape: (scrape.get("gpu_busy_seconds_total") or 0) > busy + 1.5)
    assert scrape.get("gpu_utilization_ratio") == approx(0.5)
    # Nothing is booked for the time that nobody saw.
    assert scrape.get("gpu_observed_seconds_total", signal="busy") < time.monotonic() - started - 11
    when(lambda scrape: all(scrape.by("source_up", "source").values()))
    assert len(children_of(exporter.popen.pid)) == 1


def test_sighup_reloads_and_a_bad_config_keeps_the_old(make_gpus, serve, tree):
    add_process(tree, 70)
    tree.write("gpuwhy.yml", "")
    exporter = serve(*tree.flags, f"--config.file={tree.root}/gpuwhy.yml", gpus=make_gpus(H100 | {"pids": 70}))
    when = watching(exporter)
    when(lambda scrape: scrape.get("gpu_workload_info", user="user1"))

    def reload(text, succeeds):
        tree.write("gpuwhy.yml", text)
        exporter.popen.send_signal(signal.SIGHUP)
        return when(
            lambda scrape: (
                scrape.get("config_last_reload_successful") == succeeds
                and "user1" not in scrape.text
                and not scrape.select("storage_bytes_total", device="sda")
                and scrape.get("gpu_role_info", workload_role="inference")
            )
        )

    good = "gpus: {role: inference}\nattribution: {user_names: false}\nstorage: {exclude_devices: sda}"
    reload(good, succeeds=1)
    reload("gpus:\n  role: mining", succeeds=0)
    assert "line 2" in exporter.log
    assert not reload(f"{good}\nthresholds: {{mfu: 30%}}", succeeds=1).get("thresholds_info", checksum="default")


def test_a_full_disk_ends_a_recording_with_its_start_whole(tmp_path, make_gpus):
    need_root("a small file system")
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=4k none small && { "$@"; status=$?; cp small/file .; exit $status; }'
    command = (tool("unshare"), "--mount", "sh", "-c", script, "-", *GPUWHY, "record", "small/file", "--window=5s")
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "holds only the first" in result.stderr
    assert "No space left on device" in result.stderr
    recording = open_recording(tmp_path / "file")
    assert recording.is_cut_off
    assert len(list(recording.polls())) > 10
