"""The stand-in beside what a real H200 showed. Where they disagree, the stand-in is wrong."""

import json
import os
import struct
import subprocess
import sys
import time
from itertools import pairwise
from statistics import fmean

import pytest
from pytest import approx

from gpuwhy.cli.options import open_recording
from gpuwhy.model.gpu import Gpus
from gpuwhy.recording.playback import Playback
from tests.gpu_runs import FOLDER
from tests.nvml_double import H100, IDLE_H200, MIB
from tests.nvml_double.startup import startup
from tests.nvml_double.traces import load_trace, raw_load, raw_run, run_trace
from tests.support.tools import ROOT

WORKING = IDLE_H200 | {"utilization": 99, "gpm_2": 96, "memory_used": 30_000 * MIB}


def read(host):
    host.sample_at(time.monotonic())
    return host.readings[-1][1].gpus


def read_twice(host):
    read(host)
    time.sleep(1)
    return read(host)


def read_until(host, end, every=1):
    """A reading begins after the end, and after the ring's sample of it."""
    while time.monotonic() < end + 0.3:
        time.sleep(every)
        read(host)
    return read(host)


def seconds_of(gpu, signal):
    return gpu.busy_seconds_total if signal == "busy" else gpu.active_seconds_total[signal]


def percent(gpu, signal):
    return 100 * seconds_of(gpu, signal) / gpu.observed_seconds_total[signal]


def real_percent(run, signal):
    points = raw_run(run)["gpu"][1:]
    if signal == "busy":
        return fmean(value for point in points for _, value in point["ring"])
    return fmean(point["gpm"][signal] for point in points)


def real_load_percent(load, signal):
    points = raw_load(load)[1:]
    if signal == "busy":
        return fmean(value for point in points for _, value in point["samples"])
    return fmean(point["gpm"][{"graphics": "1", "sm": "2", "sent": "20", "received": "21"}[signal]] for point in points)


def test_the_ring_is_as_deep_and_as_dense_as_the_real_one_also_while_idle(make_gpus):
    code = "from tests.hardware.raw_nvml import *; print(json.dumps(RawGpu('GPU-made-up-0').samples(0)))"
    environment = os.environ | make_gpus(IDLE_H200).environment
    ours = json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT))
    real = raw_run("cifar")["gpu"][0]["ring"]
    assert [value for _, value in real][-40:-10] == [0] * 30
    assert len(ours) == len(real)
    assert ours[-1][0] - ours[0][0] == approx(real[-1][0] - real[0][0], rel=0.002)


def test_graphics_activity_follows_the_ring(stepped_gpus):
    runs = ("gpt2", "gpt2-sleep", "cifar")
    _, host = stepped_gpus(*(H100 | {"utilization": real_percent(run, "busy")} for run in runs))
    found = [percent(gpu, "graphics") for gpu in read_twice(host)]
    assert found == approx([real_percent(run, "graphics") for run in runs], abs=2)


def test_graphics_activity_follows_a_jobs_steps_and_counts_a_spinning_collective(stepped_gpus, tmp_path):
    always, never = tmp_path / "always", tmp_path / "never"
    always.write_bytes(struct.pack("dd", 0, 1e12))
    never.touch()
    spinning = {"busy_file": always, "work_file": never}
    no_bursts = {"burst_every": 1, "burst_length": 0}
    _, host = stepped_gpus(
        H100 | spinning, H100 | spinning | {"gpm_1": 80}, H100 | {"busy_file": never}, H100 | no_bursts
    )
    gpus = read_twice(host)
    assert [percent(gpu, "graphics") for gpu in gpus] == approx([90, 80, 0, 0])
    assert percent(gpus[0], "sm") < 15


def test_a_copy_is_busy_only_in_the_ring(stepped_gpus):
    kernels = real_percent("pageable-copies", "graphics")
    copying = real_percent("pageable-copies", "busy") - kernels
    _, host = stepped_gpus(
        IDLE_H200 | {"copy_to_gpu": 99},
        IDLE_H200 | {"utilization": kernels, "copy_to_gpu": copying},
        IDLE_H200 | {"copy_from_gpu": 99, "lanes": 4},
    )
    pinned, pageable, narrow = read_twice(host)

    def mib_per_second(gpu, direction):
        return gpu.pcie_bytes_total[direction] / gpu.observed_seconds_total["sm"] / MIB

    for signal in ("busy", "graphics", "sm"):
        assert percent(pinned, signal) == approx(real_load_percent("copy_to_gpu", signal), abs=1)
    received = real_load_percent("copy_to_gpu", "received")
    # The reader times its two integrals apart, which a busy machine can stretch.
    assert mib_per_second(pinned, "receive") == approx(received, rel=0.15)
    backflow = pinned.pcie_bytes_total["transmit"] / pinned.pcie_bytes_total["receive"]
    assert backflow == approx(real_load_percent("copy_to_gpu", "sent") / received, rel=0.05)
    assert percent(pageable, "busy") == approx(kernels + copying, abs=1)
    assert percent(pageable, "graphics") == approx(kernels)
    assert mib_per_second(pageable, "receive") == approx(real_percent("pageable-copies", "pcie_rx_mib"), rel=0.2)
    assert mib_per_second(narrow, "transmit") == approx(received / 4, rel=0.15)


def test_one_wanted_power_gives_the_real_cap_of_the_same_products_at_two_duties(stepped_gpus):
    products = IDLE_H200 | {"wanted_power": 910_000, "field_74": 0}
    loads = {"bf16": {"utilization": 99}, "starved": {"utilization": 39}}
    uncapped = ({"utilization": 99, "wanted_power": 650_000}, {"utilization": 0})
    _, host = stepped_gpus(*(products | each for each in (*loads.values(), *uncapped)))
    gpus = read_twice(host)
    for load, gpu in zip(loads, gpus, strict=False):
        points = raw_load(load)[5:]
        assert gpu.power_watts == approx(fmean(each["milliwatts"] for each in points) / 1000, rel=0.07)
        assert gpu.clock_hertz["sm"] == approx(fmean(each["sm_megahertz"] for each in points) * 1e6, rel=0.02)
        assert gpu.throttled["sw_power_cap"] == round(fmean(each["reasons"] == 4 for each in points)) == 1
        counted = (points[-1]["fields"]["74"]["value"] - points[0]["fields"]["74"]["value"]) / 1e9
        real_rate = counted / (points[-1]["monotonic"] - points[0]["monotonic"])
        rate = gpu.throttled_seconds_total["sw_power_cap"] / gpu.observed_seconds_total["busy"]
        assert rate == approx(real_rate, abs=0.15)
    for gpu in gpus[2:]:
        assert gpu.clock_hertz["sm"] == 1980e6
        assert gpu.throttled["sw_power_cap"] == gpu.throttled_seconds_total["sw_power_cap"] == 0


def test_a_start_goes_through_the_real_states_and_ends_in_the_steady_work(stepped_gpus):
    recording = open_recording(FOLDER / "make-hardware/loads.gpuwhy")
    real = [each.value.gpus[0] for each in Playback(recording, 30).window_at(10).histories[Gpus].samples]

    def state(gpu):
        return len(gpu.pids), approx(gpu.memory_used_bytes, abs=MIB), gpu.clock_hertz, approx(gpu.power_watts, abs=1)

    def seen(gpu):
        return len(gpu.pids), gpu.memory_used_bytes, gpu.clock_hertz, gpu.power_watts

    double, host = stepped_gpus(WORKING, WORKING, WORKING)
    double.start_up(0, without_process=600)
    opened = startup(WORKING, 600, 0, seed=0)
    double.follow(1, 600, {key: pairs[:1] for key, pairs in opened.items()}, keeps_the_past=False)
    start, end = double.start_up(2, seconds=1, without_process=0.4)
    assert end - start == approx(1.4)
    time.sleep(max(end + 0.3 - time.monotonic(), 0))
    empty, with_process, working = read_twice(host)
    assert seen(empty) == state(real[0])
    assert seen(with_process) == state(real[-1])
    assert percent(empty, "busy") == percent(empty, "sm") == 0
    assert (percent(working, "busy"), working.memory_used_bytes) == (approx(99), WORKING["memory_used"])


@pytest.mark.parametrize(("seconds", "seed"), [(4, 0), (8, 1), (60, 2)])
def test_a_start_is_mostly_idle_with_blips_while_vram_rises_in_steps(seconds, seed):
    series = startup(WORKING, seconds, 2, seed)
    busy, used = ([value for at, value in series[key] if at >= 2] for key in ("utilization", "memory_used"))
    # A job that the stand-in's starts are not taken from, in the 4 s before its steps.
    real = [value for _, value in raw_run("gpt2-norms")["gpu"][0]["ring"]][-25:-5]
    assert len(busy) == seconds * 5
    assert fmean(busy) == approx(fmean(real), abs=4)
    assert fmean(map(bool, busy)) == approx(fmean(map(bool, real)), abs=0.2)
    steps = [later - earlier for earlier, later in pairwise(used)]
    assert min(steps) == 0
    assert sum(map(bool, steps)) >= 3
    assert used[-1] == WORKING["memory_used"]


def test_the_reader_finds_the_real_means_in_played_traces(stepped_gpus):
    runs = ("gpt2", "resnet-empty-cache", "gpt2-checkpoint", "light-server", "gpt2-shared-gpu")
    loads = ("copy_to_gpu", "starved")
    traces = [*map(run_trace, runs), *map(load_trace, loads)]
    real = [*((real_percent, run) for run in runs), *((real_load_percent, load) for load in loads)]
    double, host = stepped_gpus(*[IDLE_H200 | {"field_74": 0}] * len(traces))
    read(host)
    times = [double.play(index, trace, pids=(11, 12)) for index, trace in enumerate(traces)]
    gpus = read_until(host, max(end for _, end in times))
    for gpu, trace, (mean, name) in zip(gpus, traces, real, strict=True):
        for signal in ("busy", "graphics", "sm"):
            played = 100 * seconds_of(gpu, signal) / trace.seconds
            assert played == approx(mean(name, signal), abs=4 if signal == "busy" else 2), (name, signal)
    assert gpus[-1].throttled_seconds_total["sw_power_cap"] == approx(traces[-1].seconds, rel=0.1)

    # The first reading after the start still reaches back before it.
    start, end = times[runs.index("gpt2-shared-gpu")]
    during = [each.gpus[runs.index("gpt2-shared-gpu")] for at, each in host.readings if start + 6 < at < end - 1]
    assert during
    for gpu in during:
        assert min(gpu.process_busy_ratio.values()) > 0.1
        assert sum(gpu.process_busy_ratio.values()) > 0.6


def test_a_trace_repeats_for_as_long_as_is_asked(make_gpus):
    trace = run_trace("gpt2")
    start, end = make_gpus(IDLE_H200).play(0, trace, seconds=2.5 * trace.seconds)
    assert end - start == approx(3 * trace.seconds)
