"""Recognizes the processes that belong to an inference engine."""

import re

from gpuwhy.sources.job.task import ProcStat, read_stat

_ENGINES = re.compile(
    r"(?P<vllm>(?i:vllm).*)|(?P<sglang>sglang.*)|(?P<tgi>text-generation.*)|(?P<triton>tritonserver|triton_python_b.*)"
    r"|(?P<other>ollama.*|llama-server|trtllm-serve|lmdeploy)"
)


def engine_of(procfs: str, stat: ProcStat) -> str | None:
    """Returns the inference engine that the name of a process or of its parent shows, or None.

    Engines rename their processes some time after they start, so the answer can change.
    """
    parent = read_stat(f"{procfs}/{stat.parent}")
    matches = (_ENGINES.fullmatch(each.name) for each in (stat, parent) if each)
    return next((match.lastgroup for match in matches if match), None)
