"""The real client and the real receiver, on a clock that the test sets."""

import math
import os
import pickle
import socket
import sys
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy import client
from gpuwhy.client import Reporter, transformer_flops_per_token
from gpuwhy.model.gpu import Gpu, GpuProduct, Gpus
from gpuwhy.model.mig import MigInstance
from gpuwhy.model.training import JobReports
from gpuwhy.settings.config import Config, GpuSettings
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.gpu import mfu_advice
from gpuwhy.signals.peaks import peak_flops
from gpuwhy.sources.client import datagram, receiver
from gpuwhy.sources.host_reader import HostReader, Roots
from gpuwhy.sources.isolation import ThreadIsolation
from tests.sources.test_any_bytes import damage
from tests.support.processes import Process, eventually
from tests.support.stepped import scrape_of, window_of

PID = os.getpid()


def gpu(index=0, model="NVIDIA H100 80GB HBM3", memory=2**30, pid=PID, **values):
    product = GpuProduct(model=model, driver_version="", pci_bus_id="")
    processes = {"pids": (pid,), "process_memory_bytes": {pid: memory}}
    return Gpu(gpu=index, uuid=f"GPU-{index}", answered=True, product=product, **processes, **values)


class Bench:
    def __init__(self, path):
        self.path, self.now, self.readings, self.gpus = path, 1000.0, [], (gpu(),)
        self.receiver = receiver.Receiver(path)

    def read(self, **config):
        self.readings = [each for each in self.readings if each[0] > self.now - 30]
        self.readings += [
            (self.now, self.receiver.read(HostReader(Roots(), ThreadIsolation()))),
            (self.now, Gpus(gpus=self.gpus)),
        ]
        return scrape_of(self.readings, Config(**config))

    def run(self, reporter, steps=10, seconds=0.5, **counts):
        self.read()
        for _ in range(steps):
            self.now += seconds
            reporter.step(**counts or {"tokens": 1000})
            scrape = self.read()
        return scrape


@pytest.fixture
def bench(cleanup, monkeypatch):
    bench = Bench(f"{cleanup.enter_context(tempfile.TemporaryDirectory())}/new/client.sock")
    cleanup.callback(lambda: bench.receiver.close())
    monkeypatch.setattr(client, "monotonic", lambda: bench.now)
    monkeypatch.setattr(receiver, "time", type("Clock", (), {"monotonic": lambda: bench.now}))
    return bench


def test_throughput_step_times_phases_and_mfu(bench):
    def loader():
        for batch in range(20):
            bench.now += 0.2
            yield batch

    reporter = Reporter(bench.path, flops_per_token=98.9e9)
    bench.read()
    for _ in reporter.wrap(loader()):
        with reporter.copying():
            bench.now += 0.05
        with reporter.checkpointing():
            bench.now += 0.1
        bench.now += 0.05
        reporter.step(tokens=2000, samples=4)
        scrape = bench.read()
    rates = [scrape.get(f"training_{name}_per_second", gpu=0, uuid="GPU-0") for name in ("steps", "samples", "tokens")]
    assert rates == approx([2.5, 10, 5000])
    assert scrape.by("training_phase_ratio", "phase") == approx({"data_wait": 0.5, "copy": 0.125, "checkpoint": 0.25})
    assert scrape.by("gpu_mfu_ratio", "method") == {"reported": approx(0.5)}
    buckets = scrape.by("training_step_duration_seconds_bucket", "le")
    assert (buckets["0.25"], buckets["0.5"], buckets["+Inf"]) == (0, 18, 18)
    assert scrape.get("training_step_duration_seconds_sum") == approx(7.2)


def test_steps_longer_than_the_window_keep_their_rate_and_a_stall_reads_zero(bench):
    reporter = Reporter(bench.path)
    bench.run(reporter, steps=3, seconds=50)
    bench.now += 45
    assert bench.read().get("training_tokens_per_second") == 20
    bench.now += 100
    scrape = bench.read()
    assert (scrape.get("training_tokens_per_second"), scrape.get("training_last_step_age_seconds")) == (0, 145)
    reporter.close()
    assert bench.read().get("training_tokens_per_second") is None
    bench.now += 31
    assert bench.read().select("training_steps_total") == []


def test_during_a_flood_a_rate_is_right_or_absent_and_a_real_stall_shows_after_it(bench, cleanup):
    reporter = Reporter(bench.path)
    flooder = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    bench.run(reporter)
    rates = []
    for _ in range(20):
        bench.now += 2
        for _ in range(1000):
            flooder.sendto(b"", bench.path)
            bench.receiver._drain()
        scrape = bench.read()
        rates.append(scrape.get("training_tokens_per_second"))
    assert (rates[0], set(rates[1:])) == (2000, {None})
    assert (scrape.get("client_flooded"), scrape.get("training_last_step_age_seconds")) == (1, None)
    bench.now += 5
    scrape = bench.read()
    assert (scrape.get("client_flooded"), scrape.get("training_tokens_per_second")) == (0, 0)


def test_a_loop_around_checkpointing_is_no_flood_and_loses_no_time(bench):
    reporter = Reporter(bench.path)
    bench.read()
    for _ in range(1000):
        with reporter.evaluating(), reporter.checkpointing():
            bench.now += 0.001
        bench.receiver._drain()
    reporter.step()
    reporter.close()
    scrape = bench.read()
    assert (scrape.get("client_flooded"), scrape.get("training_phase_seconds_total")) == (0, approx(1))


def test_closed_reporters_make_room_for_a_live_one(bench):
    for _ in range(receiver.MAX_FOR_A_USER + 5):
        with Reporter(bench.path) as reporter:
            bench.run(reporter, steps=1, seconds=0.1)
    scrape = bench.run(Reporter(bench.path), steps=3)
    assert (scrape.get("training_tokens_per_second"), scrape.get("client_refused_total", reason="over_the_cap")) == (
        2000,
        0,
    )


def test_it_heals_when_the_exporter_starts_late_restarts_or_loses_its_file(bench):
    reporter = Reporter(bench.path)
    reporter.step()
    assert bench.run(reporter, 2).get("training_steps_total") == 3
    bench.receiver._listener.socket.close()  # as after SIGKILL, which leaves the file
    bench.receiver = receiver.Receiver(bench.path)
    assert bench.run(reporter, 2).get("training_steps_total") == 5
    os.unlink(bench.path)
    assert bench.run(reporter, 2).get("training_steps_total") == 7


@pytest.mark.parametrize(("wanted", "expected"), [(None, "1"), ("GPU-0", "0"), ("0", "0"), ("GPU-2", "")])
def test_a_report_counts_only_for_a_gpu_that_its_process_is_on(bench, wanted, expected):
    bench.gpus = (gpu(0, memory=2**29), gpu(1, memory=2**35), gpu(2, pid=PID + 1))
    scrape = bench.run(Reporter(bench.path, flops_per_token=1e9, gpu=wanted))
    assert list(scrape.by("training_steps_total", "gpu")) == [expected]
    assert list(scrape.by("gpu_mfu_ratio", "gpu")) == [expected] * bool(expected)


@pytest.mark.parametrize(("peak", "mfu"), [(275e12, 0.4), (None, None)])
def test_an_accelerator_that_gpuwhy_cannot_read(bench, peak, mfu):
    bench.gpus = ()
    scrape = bench.run(Reporter(bench.path, peak_flops=peak), samples=8, flops=55e12)
    assert (scrape.get("training_samples_per_second", gpu=""), scrape.get("training_mfu_ratio")) == (16, approx(mfu))


def test_an_unknown_gpu_gets_no_mfu_until_the_config_gives_its_peak(bench):
    bench.gpus = (gpu(model="NVIDIA Z900"),)
    scrape = bench.run(Reporter(bench.path), flops=25e12)
    assert (scrape.select("gpu_mfu_ratio"), scrape.get("gpu_mfu_problem_info", reason="unknown_peak")) == ([], 1)
    assert "peak_tflops: {NVIDIA Z900: {bf16:" in mfu_advice(Facts(window_of(bench.readings), Config()).gpus[0])
    assert bench.read(gpus={"peak_tflops": {"NVIDIA Z900": "100"}}).get("gpu_mfu_ratio") == 0.5


def test_a_result_above_the_peak_is_flagged_and_not_published(bench):
    scrape = bench.run(Reporter(bench.path), flops=500e12)
    assert scrape.select("gpu_mfu_ratio") == scrape.select("training_mfu_ratio") == []
    assert scrape.get("gpu_mfu_problem_info", reason="above_peak") == 1


def test_a_mig_instance_has_its_share_of_the_peak(bench):
    instance = MigInstance(gpu_instance=1, profile="2g.20gb", multiprocessors=33, pids=(PID,))
    bench.gpus = (gpu(mig_enabled=True, mig_instances=(instance,)),)
    assert bench.run(Reporter(bench.path), flops=989e12 / 16).get("gpu_mfu_ratio") == approx(0.5)


@pytest.mark.parametrize(
    ("model", "precision", "teraflops"),
    [
        ("NVIDIA H100 80GB HBM3", "fp8", 1979),
        ("NVIDIA H100 PCIe", "bf16", 756),
        ("NVIDIA H20", "bf16", 148),
        ("NVIDIA H200 NVL", "bf16", 835),
        ("NVIDIA GB200", "bf16", 2500),
        ("NVIDIA L4", "bf16", 121),
        ("NVIDIA L40S", "bf16", 362),
        ("NVIDIA A10G", "bf16", 70),
        ("NVIDIA A100-SXM4-80GB", "tf32", 156),
        ("NVIDIA A100-SXM4-80GB", "fp8", None),
        ("Tesla T4", "bf16", None),
        ("Tesla V100-SXM2-32GB", "fp16", 125),
        ("NVIDIA A10-4Q", "bf16", None),
        ("NVIDIA GeForce RTX 3090 Ti", "bf16", None),
        ("AMD Instinct MI300X OAM", "bf16", 1307),
        ("AMD Instinct MI350X", "bf16", None),
    ],
)
def test_peaks_match_whole_words(model, precision, teraflops):
    assert peak_flops(model, precision, GpuSettings()) == (teraflops and teraflops * 1e12)


def test_the_palm_papers_mfu():
    per_token = transformer_flops_per_token(540.35e9, layers=118, heads=48, head_dim=256, sequence_length=2048)
    assert round(238_300 * per_token / (6144 * 275e12), 3) == 0.462


def test_the_loop_is_never_blocked_or_broken(bench):
    bench.read()  # and then never again, so that the kernel's queue fills
    for path in (bench.path, "/no/such/folder", "x" * 500, "a\0b"):
        reporter = Reporter(path)
        for value in (None, "many", -1, math.nan, math.inf, object(), 10**400) * 200:
            bench.now += 1
            reporter.step(tokens=value, samples=value, flops=value)
        assert (reporter._steps, reporter._tokens, reporter._flops) == (1400, 0, 0)


def test_a_wrapped_loader_is_still_the_loader_and_errors_pass_through():
    reporter = Reporter("/none")
    wrapped = reporter.wrap([1, 2])
    assert (len(wrapped), list(wrapped), list(wrapped), wrapped.count(2)) == (2, [1, 2], [1, 2], 1)
    with pytest.raises(KeyError), reporter.checkpointing():
        raise KeyError
    assert pickle.loads(pickle.dumps(reporter))._phases == reporter._phases


@pytest.mark.parametrize("options", [{"precision": "half"}, {"flops_per_token": -1}, {"gpu": 0}])
def test_a_wrong_setting_is_refused_before_the_loop(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Reporter(**options)


def test_junk_passed_descriptors_and_too_many_reporters_are_refused(bench):
    bench.read()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect(bench.path)
        before = len(os.listdir("/proc/self/fd"))
        socket.send_fds(sender, [b"junk"], [0, 1, 2])
        sender.send(client.MAGIC + bytes(5000))
        bench.read()
        assert len(os.listdir("/proc/self/fd")) <= before
    for _ in range(receiver.MAX_FOR_A_USER + 3):
        Reporter(bench.path).step()
        bench.receiver._drain()
    scrape = bench.read()
    assert len(scrape.select("training_steps_total")) == receiver.MAX_FOR_A_USER
    assert scrape.by("client_refused_total", "reason") == {"malformed": 2, "unseen": 0, "over_the_cap": 3}


def version_1(steps):
    head = b"gpuwhy\x00\x01" + bytes(72) + b"bf16\0\0\0\0" + bytes(8)
    return head + client.TOTALS.pack(0, steps / 2, steps, 8 * steps, 0, 1e12 * steps, 0.1 * steps, -1, -1, *[0] * 13)


def test_the_wire_format_stays_and_may_grow():
    assert client.TOTALS.format == "<I8d13Q"
    report = datagram.parse(version_1(10) + b"a later field", 7)
    assert (report.pid, report.progress.samples, report.progress.phase_seconds) == (7, 80, {"data_wait": 1})


@given(data=st.data())
def test_a_damaged_datagram(data):
    whole = version_1(20)
    reports = [datagram.parse(each, PID) for each in (version_1(10), damage(data, whole) + bytes(32))]
    readings = [(at, JobReports(reports=(each,), refused_total={})) for at, each in enumerate(filter(None, reports))]
    for sample in scrape_of([*readings, (1, Gpus(gpus=(gpu(),)))]).samples:
        assert 0 <= sample.value <= (1 if sample.name.endswith("_ratio") else math.inf), sample


def test_a_process_that_was_killed_is_forgotten(bench, tmp_path):
    bench.read()
    code = f"from gpuwhy.client import Reporter; import time; Reporter({bench.path!r}).step(); time.sleep(120)"
    with Process((sys.executable, "-c", code), tmp_path / "log") as job:
        eventually(lambda: bench.read().select("training_last_step_age_seconds", reporter=f"{job.popen.pid}.0"))
    assert bench.read().select("training_last_step_age_seconds") == []
    bench.now += 31
    assert bench.read().select("training_steps_total") == []
