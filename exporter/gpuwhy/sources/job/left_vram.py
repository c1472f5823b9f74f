"""Finds who keeps a GPU's VRAM after its job has gone: https://github.com/pytorch/pytorch/issues/5736.

A forked worker inherits the open device, so the driver frees nothing until the last of them has ended.
"""

from collections.abc import Collection, Sequence

from gpuwhy.model.gpu import Gpu
from gpuwhy.model.job import LeftVram
from gpuwhy.sources.job.task import CUDA_DEVICE, live_folder, numbered_entries, open_devices, shows_the_whole_host
from gpuwhy.sources.processes import ancestors

# A desktop or an old driver's reserve takes less.
_LEAST_BYTES, _LEAST_SHARE = 2**30, 0.1
_MOST_PIDS = 16


def is_left(procfs: str, gpu: Gpu) -> bool:
    """Returns whether the GPU's VRAM is held, and by no listed process. Only the host's /proc shows that one ended."""
    least = max(_LEAST_BYTES, _LEAST_SHARE * (gpu.memory_size_bytes or 0))
    if gpu.processes is None or gpu.mig_enabled or (gpu.memory_used_bytes or 0) < least:
        return False
    if not gpu.pids:
        return True
    if any(live_folder(procfs, pid) for pid in gpu.pids):
        return False
    return shows_the_whole_host(procfs)


def find_holders(procfs: str, gpus: Sequence[Gpu], listed: Collection[int]) -> tuple[LeftVram, ...]:
    """Returns, for each GPU, the CUDA processes that have it open and belong to no running job.

    `listed` are the processes of all GPUs. They and their descendants open every GPU that they may use.
    """
    opened = {pid: open_devices(f"{procfs}/{pid}") for pid in numbered_entries(procfs)}
    users = [
        pid for pid, own in opened.items() if CUDA_DEVICE in own and set(ancestors(procfs, pid)).isdisjoint(listed)
    ]

    def on(gpu: Gpu) -> list[int]:
        return sorted(pid for pid in users if any(f"/dev/{name}" in opened[pid] for name in gpu.aliases))

    return tuple(LeftVram(uuid=gpu.uuid, pids=tuple(on(gpu)[:_MOST_PIDS])) for gpu in gpus)
