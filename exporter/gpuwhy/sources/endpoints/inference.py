"""Reads each inference server on its own, and finds the GPU processes behind it."""

import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from gpuwhy.model.inference import Server, Servers
from gpuwhy.sources.endpoints import engines
from gpuwhy.sources.endpoints.fetch import fetch
from gpuwhy.sources.job.task import numbered_entries, quiet_text, read_stat
from gpuwhy.sources.probe import Probe, SourceAbsentError, link_target

_LISTEN = "0A"
# An engine's workers are the grandchildren of its API server.
_GENERATIONS = 4
_SEARCH_SECONDS = 60.0


class InferenceServers:
    def __init__(self, gpu_pids: Callable[[], Collection[int]]) -> None:
        self._gpu_pids = gpu_pids
        self._ports: dict[int, tuple[float, set[int]]] = {}

    def read(self, probe: Probe, urls: Mapping[str, str]) -> Servers:
        if not urls:
            raise SourceAbsentError("inference.servers is not set")
        answers = probe.each(urls, lambda name: engines.parse(name, fetch(urls[name])))
        now, before = time.monotonic(), self._ports
        self._ports = {
            pid: before[pid]
            if pid in before and now - before[pid][0] < _SEARCH_SECONDS
            else (now, _ports_of_ancestors(probe.roots.procfs, pid))
            for pid in (self._gpu_pids() if answers else ())
        }
        return Servers(
            servers=tuple(
                replace(answers[name], listener_of=self._behind(url, urls))
                if name in answers
                else Server(server=name, up=False)
                for name, url in urls.items()
            )
        )

    def _behind(self, url: str, urls: Mapping[str, str]) -> tuple[int, ...]:
        port = urlsplit(url).port
        found = {pid for pid, (_, ports) in self._ports.items() if port in ports}
        # Pods all listen on the same port, each in a namespace of its own.
        is_shared = sum(urlsplit(each).port == port for each in urls.values()) > 1
        return () if is_shared else tuple(sorted(found))


def _ports_of_ancestors(procfs: str, pid: int) -> set[int]:
    """Seeing a process's descriptors takes its own user, or root."""
    rows = (line.split() for name in ("tcp", "tcp6") for line in quiet_text(f"{procfs}/{pid}/net/{name}").split("\n"))
    listening = {f"socket:[{row[9]}]": row[1][-4:] for row in rows if len(row) > 9 and row[3] == _LISTEN}
    ports = set()
    for _ in range(_GENERATIONS):
        stat = read_stat(f"{procfs}/{pid}") if pid > 1 and listening else None
        if stat is None:
            break
        folder = os.path.join(procfs, str(pid), "fd")
        targets = {link_target(f"{folder}/{number}") for number in numbered_entries(folder)}
        ports |= {int(listening[target], 16) for target in targets & listening.keys()}
        pid = stat.parent
    return ports
