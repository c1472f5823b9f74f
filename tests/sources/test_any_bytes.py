"""No content of any file makes a source crash, or leads to an impossible value."""

import contextlib
import functools
import math
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwhy.model.gpu import Gpu, Gpus
from gpuwhy.runtime.collectors import COLLECTORS
from gpuwhy.sources import ethtool
from gpuwhy.sources.attribution import kubelet
from gpuwhy.sources.host_reader import SourceAbsentError, SourceError
from gpuwhy.sources.nvml import processes
from tests.support.host_tree import FIXED
from tests.support.kubelet import encode, pod
from tests.support.made_up_hardware import V2, add_everything, add_step
from tests.support.stepped import HOST_SOURCES, LIVE_SOURCES, SteppedHost, reader_of, scrape_of

JUNK = st.one_of(
    st.binary(max_size=12),
    st.sampled_from([b"", b" ", b"\n", b"-1", b"0", b":", b"nan", b"\xc2\xb2", b"\xd9\xa3", b"\x1c", b"\\000", b"\r"]),
    st.sampled_from([str(2**bits - 1).encode() for bits in (32, 62, 63, 64, 9000)] + [b"9" * 5000]),
)
# The files that each group of sources reads.
GROUPS = {
    HOST_SOURCES: (
        *("proc/[a-z]*", "proc/1/net/*", "proc/pressure/*", "sys/class/[in][ne]*/**/*"),
        *(path for path in FIXED if not path.startswith(("sys/class/infiniband", "sys/class/net"))),
    ),
    ("nfs",): ("proc/1/mount*",),
    ("lustre",): ("sys/kernel/debug/lustre/**/*",),
    ("ceph",): ("sys/kernel/debug/ceph/**/*",),
    ("nvme", "kmsg"): ("sys/class/nvme/**/*", "rootfs/dev/kmsg"),
    ("amdgpu",): ("sys/class/drm/**/*", "sys/class/kfd/**/*"),
    ("slurm",): ("proc/71/*", "sys/fs/cgroup/system.slice/**/*", "rootfs/run/gpuwhy-slurm/*"),
    ("jobmap", "workloads"): ("proc/70/*", "sys/fs/**/*", "sys/devices/system/node/**/*", "rootfs/etc/*", "jobs/*"),
}
# What statvfs rightly says of a damaged mount point.
NO_PATH = ("embedded null byte", "File name too long")
GPUS = Gpus(gpus=(Gpu(gpu=0, uuid="u", answered=True, pids=(70,), processes=1, numa_node=0),))


def damage(data, original):
    start = data.draw(st.integers(0, len(original)))
    return original[:start] + data.draw(JUNK) + original[start + data.draw(st.integers(0, 20)) :]


@pytest.fixture
def full_tree(tree):
    add_everything(tree, 70)
    tree.write("jobs/0", "41\n42")
    add_step(tree, 41, 71, layout=V2, JOB_GPUS="0,1", ARRAY_JOB_ID=40, ARRAY_TASK_ID=1)
    tree.write("rootfs/run/gpuwhy-slurm/42", "SLURM_JOB_UID=1000\nSLURM_JOB_GPUS=0")
    return tree


def test_no_source_is_forgotten_here():
    assert {name for names in (*GROUPS, LIVE_SOURCES) for name in names} == set(COLLECTORS)


@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[-1])
@settings(max_examples=200)
@given(data=st.data())
def test_a_damaged_file(full_tree, names, data):
    file = data.draw(st.sampled_from(files_like(full_tree.root, data.draw(st.sampled_from(GROUPS[names])))))
    read_before_and_after(full_tree.root, names, file, damage(data, file.read_bytes()))


@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[-1])
def test_a_nul_in_a_name_that_becomes_a_path(full_tree, names):
    files = {file.name: file for pattern in GROUPS[names] for file in files_like(full_tree.root, pattern)}
    for file in files.values():
        for name in (rb"[a-z]+\d+", rb"/[a-z]+"):
            if (damaged := re.sub(name, rb"\g<0>\0", file.read_bytes())) != file.read_bytes():
                read_before_and_after(full_tree.root, names, file, damaged)


@functools.cache
def files_like(root, pattern):
    return sorted(path for path in root.glob(pattern) if path.is_file())


def read_before_and_after(root, names, file, damaged):
    original, readings = file.read_bytes(), []
    try:
        for at, content in enumerate((original, damaged)):
            file.write_bytes(content)
            for name in names:
                host = SteppedHost(root, name, attribution={"job_mapping_dir": f"{root}/jobs"})
                host.readings = readings = readings or [(0, GPUS)]
                with host, contextlib.suppress(SourceError, SourceAbsentError):
                    host.sample_at(at)
                # Parts are read in isolation, where a crash would pass for a problem.
                crashes = [
                    each for each in host.reader.problems if not each.dropped_value and os.sep not in each.detail
                ]
                crashes = [each for each in crashes if not (each.subject.startswith("/") and each.detail in NO_PATH)]
                crashes = [each for each in crashes if not each.detail.startswith("skipped the line")]
                assert [each for each in crashes if "is down" not in each.subject] == []
    finally:
        file.write_bytes(original)
    for sample in scrape_of(readings).samples:
        assert 0 <= sample.value <= (1 if sample.name.endswith("_ratio") else math.inf), sample


@given(data=st.data())
def test_a_damaged_answer_of_the_kubelet(data):
    with contextlib.suppress(ValueError):  # which the source turns into its error
        for allocation in kubelet.parse(damage(data, encode([pod("a", "GPU-1::2"), pod("b", "nvidia0")]))):
            assert len(allocation.owner.workload_pod) <= 253


@given(entries=st.binary(min_size=128, max_size=128), count=st.integers(0, 4))
def test_any_process_list(entries, count):
    assert len(processes.parse(entries, count)) == count


@given(st.dictionaries(st.sampled_from(["rx_prio3_pause_duration", "rx_discards_phy", "x"]), st.integers(0, 2**64 - 1)))
def test_any_statistics_of_an_adapter(statistics):
    nic = ethtool.to_nic(reader_of("/none"), "eth0", statistics)
    assert all(0 <= value < 2**63 for value in (*nic.pause_seconds_total.values(), *nic.discards_total.values()))
