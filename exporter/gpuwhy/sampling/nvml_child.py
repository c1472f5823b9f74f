"""The process that holds NVML. It answers each byte with new Xids and a reading. Keep its imports small."""

import os
import pickle
import queue
import socket
import sys
import threading
import time

from gpuwhy.model.gpu import Gpus, NvmlChild
from gpuwhy.sampling.isolation import ThreadIsolation
from gpuwhy.sources.nvml.driver import Driver
from gpuwhy.sources.nvml.xid import XidWatch
from gpuwhy.sources.probe import Probe, Roots, SourceAbsentError, SourceError


def main() -> None:
    parent = socket.socket(fileno=int(sys.argv[1]))
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_follow_parent, args=(parent, requests), daemon=True).start()
    probe = Probe(Roots(), ThreadIsolation())
    driver, xids = None, XidWatch()
    while requests.get():
        # First, since the fault that an Xid tells of may crash the reading.
        parent.sendall(pickle.dumps(xids.take()))
        answer: Gpus | Exception
        try:
            driver = driver or Driver(probe, xids)
            answer = Gpus(gpus=driver.read(), child=_own_usage(probe))
        except (SourceAbsentError, SourceError, PermissionError) as error:
            answer = error
        parent.sendall(pickle.dumps((answer, probe.take_problems())))


def _follow_parent(parent: socket.socket, requests: "queue.SimpleQueue[bytes]") -> None:
    """Ends this process with its parent, however that died and even while NVML hangs."""
    try:
        while request := parent.recv(1):
            requests.put(request)
    finally:
        os._exit(0)


def _own_usage(probe: Probe) -> NvmlChild:
    pages = (probe.text("/proc/self/statm") or "").split()
    return NvmlChild(
        cpu_seconds_total=time.process_time(),
        resident_memory_bytes=int(pages[1]) * os.sysconf("SC_PAGE_SIZE") if pages else None,
    )


if __name__ == "__main__":
    main()
