"""What the page is given to draw."""

from dataclasses import replace

from gpuwhy.model.storage import Disk, Disks, StorageKind
from gpuwhy.runtime.monitor import next_snapshot
from gpuwhy.settings.config import Config
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.node import node_signals
from gpuwhy.web.overview import overview
from gpuwhy.web.privacy import Viewer
from gpuwhy.web.trend import Moment, Trend
from tests.diagnosis import cases
from tests.support.scenes import scene
from tests.support.stepped import SteppedHost, window_of


def stages(window, tracked=None):
    moment = next_snapshot(None, window, Config())
    shown = overview(moment.facts, node_signals(moment.facts), tracked or moment.tracked, Viewer(sees_all=True))
    return {stage["name"]: stage for stage in shown["stages"]}


def test_a_limiting_stage_shows_what_the_verdict_rests_on():
    network = stages(cases.CASES["a_lossy_path"].window)["Network"]
    assert network["limits"] == [0]
    assert network["evidence"] == "workers are waiting on TCP 98% of the time"


def test_the_gpus_stage_has_the_figure_of_a_verdict_that_is_being_held():
    held = next_snapshot(None, scene(0.93, []), Config()).tracked
    assert stages(scene(0.7, []), held)["GPU"]["figures"] == ["93% busy"]


def test_a_read_through_another_device_counts_once():
    def disks(second):
        disk = Disk(device="", kind=StorageKind.FLASH, operations_total={}, bytes_total={"read": second * 2**20})
        return [Disks(disks=tuple(replace(disk, device=name) for name in ("loop0", "dm-0", "md127", "nvme0n1")))]

    assert stages(scene(1, [], beside=disks))["Storage"]["figures"] == ["1.0 MiB/s read"]


def test_the_trend_is_collecting_at_first_and_bounded_later(tree):
    tree.write("proc/diskstats", "")
    host, trend = SteppedHost(tree.root, "meminfo"), Trend()
    host.read_at(0)
    report = node_signals(Facts(window_of(host.readings), Config()))

    def of_the_cpu(now):
        charts = trend.as_json(Moment(now, report, {}), Config().thresholds)["charts"]
        return next(each for each in charts if each["title"] == "CPU")

    trend.add(Moment(0, report, {}))
    assert of_the_cpu(0)["absent"] == "Collecting"
    for second in range(5000):
        trend.add(Moment(second, report, {}))
    assert of_the_cpu(5000)["absent"] == "Cannot be read"
    assert 890 < max(trend.as_json(Moment(5000, report, {}), Config().thresholds)["ages"]) <= 900
    assert len(trend._points) <= 360
