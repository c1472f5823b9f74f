"""Keeps NVML in one child process, since it can hang, crash, or outlive a driver upgrade."""

import contextlib
import pickle
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

from gpuwhy.model.gpu import Gpu, Gpus
from gpuwhy.sampling.isolation import PART_TIMEOUT
from gpuwhy.sources.pci import has_nvidia_gpu
from gpuwhy.sources.probe import Probe, SourceAbsentError, SourceError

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

    def ask(self, probe: Probe) -> Gpus:
        self._socket.settimeout(self._timeout)
        try:
            self._socket.sendall(b"?")
            with self._socket.makefile("rb") as stream:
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
        self._known: dict[str, Gpu] = {}

    def read(self, probe: Probe) -> Gpus:
        if self._failure and time.monotonic() < self._retry_at:
            raise self._failure.with_traceback(None)
        try:
            child = self._child = self._child or self._spawn()
            reading = child.ask(probe)
        except (SourceAbsentError, SourceError, OSError) as error:
            self._retire()
            self._failure = self._explain(probe, error)
            absent = isinstance(self._failure, SourceAbsentError)
            self._retry_delay = min(2 * self._retry_delay, _LONGEST_RETRY)
            self._retry_at = time.monotonic() + (_RETRY_WITHOUT_GPU if absent else self._retry_delay)
            raise self._failure from None
        self._failure, self._retry_delay = None, 0.5

        gpus = self._name_the_silent(reading.gpus)
        # Counted from the first answer, since opening the driver may itself take longer.
        if child.useful_at is None or any(gpu.answered for gpu in gpus):
            child.useful_at = time.monotonic()
        elif time.monotonic() - child.useful_at > _REOPEN_WHILE_ALL_DOWN:
            self._retire()
        return replace(reading, gpus=gpus)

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
        if self._known:
            return SourceError(f"the GPUs are gone: {error}")
        if has_nvidia_gpu(probe):
            return SourceError(
                f"an NVIDIA GPU is on the PCI bus, but {error}; install the driver or give the container the GPUs"
            )
        return SourceAbsentError(f"No GPU was found ({error}); serving host metrics only")

    def _name_the_silent(self, gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
        """A GPU that once answered keeps its identity, also when the driver no longer lists it."""
        answered = {gpu.uuid: gpu for gpu in gpus if gpu.answered}
        self._known |= {uuid: Gpu(gpu=gpu.gpu, uuid=uuid, product=gpu.product) for uuid, gpu in answered.items()}
        named = self._known | answered
        taken = {gpu.gpu for gpu in named.values()}
        never_seen = [gpu for gpu in gpus if gpu.gpu not in taken]
        return tuple(sorted([*named.values(), *never_seen], key=lambda gpu: gpu.gpu))
