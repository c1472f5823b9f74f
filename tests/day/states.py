"""What a GPU can be doing in the simulated day. The real diagnosis turns each window into series and findings.

The jobs are the real H200 runs. What those cannot show, such as heat, a hang or a file server, is made up.
"""

from dataclasses import dataclass, replace
from functools import cache

from gpuwhy.diagnosis.job import RankSummary
from gpuwhy.history.finding_counters import finding_key
from gpuwhy.history.findings import pattern_of
from gpuwhy.model.metric import layout_of
from gpuwhy.model.storage import Filesystem, Filesystems
from gpuwhy.report.metrics import verdict_metrics
from gpuwhy.runtime.monitor import next_snapshot
from gpuwhy.settings.config import Config
from gpuwhy.signals.node import node_signals
from gpuwhy.web.exposition import Exposition, Format
from tests.diagnosis import cases
from tests.diagnosis.stories import EMPTY, PREPARES, Part, Story
from tests.diagnosis.test_across_gpus import fabric, rdma_scene
from tests.gpu_runs import RUNS
from tests.gpu_runs.stacks import with_stacks
from tests.support.made_up_readings import COMPUTES, WAITS, a_rank, in_a_collective, io, nfs, power, workers
from tests.support.processes import Scrape
from tests.support.scenes import HEALTHY_INSIDE, PID, scene, thread

HEALTHY = ("resnet-cached", "gpt2", "llama", "trainer", "jax", "gpt2-shared-gpu", "light-server", "full-vram")


@dataclass(frozen=True, eq=False)
class State:
    of_the_gpu: tuple
    """Samples, without the labels that name the GPU."""
    of_the_host: tuple
    findings: tuple
    """Each one's labels, and the share of the time that it takes."""
    rank: RankSummary | None


def _on_a_mount(beside, running=0.02, wait="remote_read"):
    details = io() | {"remote_mount": "/datasets"}
    return scene(0.3, [WAITS, *workers(2, running=running, details=details, **{wait: 1})], beside=beside)


def _begins_to_wait(links=lambda second: ()):
    """The exporter has seen its healthy pace first."""
    rank, parts = a_rank(pins_memory=True), (Part(1) * 60, Part(1, inside=in_a_collective(0.6)) * 60)
    return Story(parts, gpu={"beside": lambda second: (*links(second), *rank(second))}).windows


_WORKS_40 = {unit: 0.4 * share for unit, share in HEALTHY_INSIDE.items()}
_TRACE = {"sm": 0.08, "tensor": 0.0001, "dram": 0.002, "fp32": 0}
_DEAD = Filesystems(filesystems=(Filesystem(mountpoint="/datasets", fstype="nfs4", stuck=True, read_only=False),))
_MADE_UP = {
    "unused": lambda: cases.CASES["allocated"].window,
    "starting": lambda: Story((EMPTY * 6, PREPARES * 20)).windows,
    "very-hot": lambda: scene(1, [], **power(700, 300, sw_thermal=1)),
    "hot": lambda: scene(1, [], **power(1200, 400, sw_thermal=1)),
    "hang": lambda: cases.CASES["only_spins"].window,
    "may-hang": lambda: scene(1, [], inside={"memory": 0}, seconds=130, **power(1830, 120)),
    "slow-nfs": lambda: _on_a_mount(nfs(0)),
    "dead-nfs": lambda: _on_a_mount(lambda _: [_DEAD], running=0),
    "lossy-fabric": lambda: rdma_scene(loss=50),
    "waits": _begins_to_wait,
    "waits-on-a-sound-fabric": lambda: _begins_to_wait(fabric(loss=100, traffic=2e10)),
    "waits-on-a-lossy-fabric": lambda: _begins_to_wait(fabric(loss=50)),
    "slow-loader": lambda: scene(0.4, [WAITS, *workers(2, running=1)], inside=_WORKS_40, beside=a_rank()),
    "at-a-barrier": lambda: scene(1, [], inside=_TRACE, seconds=130, beside=a_rank()),
    "tokenizes": lambda: scene(0, [COMPUTES], seconds=130, beside=a_rank()),
    "deadlocked": lambda: scene(0, [thread(PID, running=0, lock=1)], seconds=130, beside=a_rank()),
    "crowded-disk": lambda: cases.CASES["a_crowded_disk"].window,
    "lossy-tcp": lambda: cases.CASES["a_lossy_path"].window,
}
NAMES = (*RUNS, *_MADE_UP, "full-vram")


@cache
def state(name):
    if name == "full-vram":  # a healthy job that uses the memory that it has been given
        llama = state("llama")
        full = (each._replace(value=0.92) if "saturation" in each.name else each for each in llama.of_the_gpu)
        return replace(llama, of_the_gpu=tuple(full))
    windows = _MADE_UP[name]() if name in _MADE_UP else with_stacks(RUNS[name])
    config, moment = Config(gpus={"role": "inference" if name == "light-server" else "training"}), None
    for window in windows if isinstance(windows, list) else [windows]:
        moment = next_snapshot(moment, window, config)
    (tracked,) = moment.tracked
    verdict, findings = tracked.verdict, (*tracked.verdict.findings, *tracked.verdict.minor)
    text = Exposition().encode([node_signals(moment.facts), verdict_metrics(tracked)], Format()).decode()
    samples = [each for each in Scrape(text).samples if "workload" not in each.labels]
    return State(
        tuple(each._replace(labels=_unnamed(each.labels)) for each in samples if "gpu" in each.labels),
        tuple(each for each in samples if "gpu" not in each.labels and "thresholds" not in each.name),
        tuple((_labels(verdict, each), verdict.share_of(each)) for each in findings if verdict.share_of(each)),
        verdict.rank,
    )


def _labels(verdict, finding):
    key = finding_key(verdict.gpu, finding, pattern_of(finding))
    return _unnamed({label: str(getattr(key, label)) for label in layout_of(type(key)).labels})


def _unnamed(labels):
    return {name: value for name, value in labels.items() if name not in ("gpu", "uuid")}
