"""Keeps NVML in one child process, since it can hang, crash, or outlive a driver upgrade."""

import contextlib
import itertools
import pickle
import signal
import socket
import subprocess
import sys
import time

from gpuwhy.model.gpu import Gpu, GpuProduct, Gpus, NvmlChild
from gpuwhy.model.gpu_health import XidTally
from gpuwhy.sampling.isolation import PART_TIMEOUT
from gpuwhy.sources import pci
from gpuwhy.sources.probe import Probe, SourceAbsentError, SourceError
from gpuwhy.sources.roster import Roster
from gpuwhy.sources.xid_ledger import XidLedger

# Without persistence mode, opening the driver takes seconds for each GPU.
START_TIMEOUT = 90.0
READ_TIMEOUT = PART_TIMEOUT + 2
_LONGEST_RETRY = 8.0
_RETRY_WITHOUT_GPU = 60.0
# Only a new process loads a new library. While any GPU answers, the old process is worth more.
_REOPEN_WHILE_ALL_DOWN = 10.0


class _Child:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gpuwhy.sampling.nvml_child", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self._timeout = START_TIMEOUT
        self.useful_at: float | None = None

    def ask(self, probe: Probe, xids: XidLedger) -> Gpus:
        self._socket.settimeout(self._timeout)
        try:
            self._socket.sendall(b"?")
            with self._socket.makefile("rb") as stream:
                xids.add(pickle.load(stream))
                answer, problems = pickle.load(stream)
        except TimeoutError:
            raise SourceError("NVML hangs; its process is replaced") from None
        except (OSError, EOFError, pickle.UnpicklingError):
            raise SourceError(f"the NVML process {self._fate()}; it is replaced") from None
        self._timeout = READ_TIMEOUT
        probe.problems += problems
        if isinstance(answer, Exception):
            raise answer
        reading: Gpus = answer
        return reading

    def _fate(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._process.wait(1)
            return f"died ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
        return "stopped answering"

    def kill(self) -> bool:
        """False while the kernel holds on to the process."""
        self._process.kill()
        self._socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        return self._process.returncode is not None


class NvmlSupervisor:
    def __init__(self) -> None:
        self._child: _Child | None = None
        self._dying: _Child | None = None
        self._closed = False
        self._failure: Exception | None = None
        self._retry_delay = 0.5
        self._retry_at = 0.0
        self._roster = Roster()
        self._xids = XidLedger()
        self._reported_xids: tuple[XidTally, ...] = ()
        self._unclaimed: list[str] | None = None

    def read(self, probe: Probe) -> Gpus:
        if self._failure and time.monotonic() < self._retry_at:
            raise self._failure.with_traceback(None)
        try:
            child = self._child = self._child or self._spawn()
            reading = child.ask(probe, self._xids)
        except (SourceAbsentError, SourceError, OSError) as error:
            self._retire()
            self._unclaimed = None
            self._failure = self._explain(probe, error)
            absent = isinstance(self._failure, SourceAbsentError)
            self._retry_delay = min(2 * self._retry_delay, _LONGEST_RETRY)
            self._retry_at = time.monotonic() + (_RETRY_WITHOUT_GPU if absent else self._retry_delay)
            if self._xids.tallies() != self._reported_xids:  # its last words
                return self._reading(self._roster.complete(probe, ()), None)
            raise self._failure from None
        self._failure, self._retry_delay = None, 0.5

        gpus = self._roster.complete(probe, reading.gpus)
        # Counted from the first answer, since opening the driver may itself take longer.
        if child.useful_at is None or any(gpu.answered for gpu in gpus):
            child.useful_at = time.monotonic()
        elif time.monotonic() - child.useful_at > _REOPEN_WHILE_ALL_DOWN:
            self._retire()
        return self._reading(self._with_addresses(probe, gpus), reading.child)

    def _reading(self, gpus: tuple[Gpu, ...], child: NvmlChild | None) -> Gpus:
        self._reported_xids = self._xids.tallies()
        return Gpus(gpus=gpus, child=child, xids=self._reported_xids)

    def close(self) -> None:
        self._closed = True
        self._retire()

    def _spawn(self) -> _Child:
        if self._closed:
            raise SourceError("shutting down")
        if self._dying and not self._dying.kill():
            raise SourceError("the last NVML process is stuck in the driver; no other is started until it ends")
        self._dying = None
        return _Child()

    def _retire(self) -> None:
        child, self._child = self._child, None
        if child and not child.kill():
            self._dying = child

    def _explain(self, probe: Probe, error: Exception) -> Exception:
        if not isinstance(error, SourceAbsentError):
            return error
        if self._roster.known:
            return SourceError(f"the GPUs are gone: {error}")
        if pci.nvidia_gpus(probe):
            return SourceError(
                f"an NVIDIA GPU is on the PCI bus, but {error}; install the driver or give the container the GPUs"
            )
        if pci.devices(probe, pci.AMD, ("0x03", "0x12")):
            return SourceAbsentError(f"No NVIDIA GPU was found ({error})")
        return SourceAbsentError(f"No GPU was found ({error}); serving host metrics only")

    def _with_addresses(self, probe: Probe, gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
        """Names by the PCI bus those that never answered, and adds those that left it before the driver was opened.

        Others that the driver omits may be another container's.
        """
        named, nameless = [gpu for gpu in gpus if gpu.uuid], [gpu.gpu for gpu in gpus if not gpu.uuid]
        if self._unclaimed is None:
            unclaimed = [each for each in pci.nvidia_gpus(probe) if each not in {gpu.pci_bus_id for gpu in named}]
            is_plain = len(unclaimed) == len(nameless)
            self._unclaimed = [each for each in unclaimed if is_plain or pci.has_left_the_bus(probe, each)]
        addresses = [each for each in self._unclaimed if each not in {gpu.pci_bus_id for gpu in named}]
        if len(addresses) < len(nameless):
            return gpus
        # The driver counts in the order of the bus.
        indexes = itertools.chain(nameless, itertools.count(max((gpu.gpu for gpu in gpus), default=-1) + 1))
        found = [
            Gpu(gpu=index, uuid="", product=GpuProduct(model="", driver_version="", pci_bus_id=address))
            for index, address in zip(indexes, addresses, strict=False)
        ]
        return tuple(sorted(named + found, key=lambda gpu: gpu.gpu))
