"""Which processes one launcher started as ranks, and which are inference engines."""

import re

from gpuwhy.client import launch_of
from gpuwhy.sources.job.task import quiet_text, read_stat

_LAUNCHERS = re.compile(r"pt_elastic|torchrun|mpirun|mpiexec.*|orted|prted|prterun|deepspeed|accelerate")
_ENGINES = {
    "vllm": r"(?i)vllm.*",
    "sglang": r"sglang.*",
    "tgi": r"text-generation.*",
    "triton": r"tritonserver|triton_python_b.*",
    "other": r"ollama.*|llama-server|trtllm-serve|lmdeploy",
}


def launch_keys(procfs: str, pid: int) -> tuple[str, ...]:
    """Only a checksum of the environment is kept. Where that is closed, the parent's name can still tell."""
    variables = (each.partition("=") for each in quiet_text(f"{procfs}/{pid}/environ").split("\0"))
    if checksum := launch_of({name: value for name, _, value in variables}):
        return (f"ranks {checksum}",)
    stat = read_stat(f"{procfs}/{pid}")
    parent = read_stat(f"{procfs}/{stat.parent}") if stat else None
    return (f"launcher {stat.parent}",) if stat and parent and _LAUNCHERS.fullmatch(parent.name) else ()


def engine_of(procfs: str, pid: int) -> str | None:
    """By the name of the process or of its parent. Engines name themselves some time after they start."""
    stat = read_stat(f"{procfs}/{pid}")
    parent = read_stat(f"{procfs}/{stat.parent}") if stat else None
    names = [each.name for each in (stat, parent) if each]
    return next((engine for name in names for engine, pattern in _ENGINES.items() if re.fullmatch(pattern, name)), None)
