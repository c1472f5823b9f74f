"""Describes a run's hardware and settings as short texts, so that those of two runs can be compared."""

from collections import Counter
from collections.abc import Iterable

from gpuwhy.diagnosis.roles import pipeline_of
from gpuwhy.model.cpu import CpuTimes, Governors
from gpuwhy.model.job import IoLimit, Jobs
from gpuwhy.model.memory import Memory
from gpuwhy.model.network import Links
from gpuwhy.model.window import Window
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.gpu_series import known_gpus
from gpuwhy.text import size


def _listed(values: Iterable[object]) -> str:
    """Joins the distinct values in sorted order, and leaves out None."""
    return ", ".join(sorted({str(value) for value in values if value is not None}))


def _known(texts: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in texts.items() if text}


def _io_limit(limit: IoLimit) -> str:
    amount = size(limit.per_second) if limit.unit == "bytes" else f"{limit.per_second:,} {limit.unit}"
    return f"{amount}/s ({limit.operation})"


def hardware_of(window: Window) -> dict[str, str]:
    cpu, memory = window.last_known(CpuTimes), window.last_known(Memory)
    models = Counter(gpu.model for gpu in known_gpus(window))
    return _known(
        {
            "GPUs": _listed(f"{count} x {model}" for model, count in models.items()) or "none",
            "CPU cores": _listed([cpu and cpu.cores]),
            "RAM": f"{memory.memory_size_bytes / 2**30:.0f} GiB" if memory and memory.memory_size_bytes else "",
        }
    )


def settings_of(facts: Facts, pids: tuple[int, ...]) -> dict[str, str]:
    """Returns the known settings of the host and its jobs, by name. If there are `pids`, only those jobs count."""
    window = facts.window
    gpus, memory = known_gpus(window), window.last_known(Memory)
    governors, links = window.last_known(Governors), window.last_known(Links)
    settings = {
        "driver": _listed(gpu.product and gpu.product.driver_version for gpu in gpus),
        "GPUs in use": str(sum(gpu.processes != 0 for gpu in gpus)),
        "power limit": _listed(f"{gpu.power_limit_watts:.0f} W" for gpu in gpus if gpu.power_limit_watts),
        "CPU governor": _listed(governors.governor_cores if governors else ()),
        "swap": size(memory.swap_size_bytes) if memory and memory.swap_size_bytes is not None else "",
        "MTU": _listed(link.mtu_bytes for link in (links.links if links else ())),
    }
    reading = window.last_known(Jobs)
    jobs = [job for job in reading.jobs if job.visible and (job.pid in pids or not pids)] if reading else []
    if cgroups := [job.cgroup for job in jobs if job.cgroup]:
        io_limits = (each for cgroup in cgroups for each in cgroup.io_limits)
        limits = {
            "CPU quota": (f"{each.quota.cores:g} cores" for each in cgroups if each.quota),
            "memory limit": (size(each.memory.bytes) for each in cgroups if each.memory),
            "I/O limit": map(_io_limit, io_limits),
        }
        settings |= {name: _listed(values) or "none" for name, values in limits.items()}
    settings["allowed CPUs"] = _listed(thread.allowed_cpus or None for job in jobs for thread in job.threads)
    pipelines = filter(None, (pipeline_of(facts.of_process(job.pid)) for job in jobs))
    settings["workers"] = _listed(each.loader_count for each in pipelines)
    return _known(settings)
