"""Tells gpuwhy what a training job gets done. This one file needs only Python 3.9, and can be copied anywhere.

    reporter = Reporter(flops_per_token=transformer_flops_per_token(...))
    for batch in reporter.wrap(loader):
        ...
        reporter.step(tokens=batch.numel(), samples=len(batch))

It never blocks or raises in the loop. Without an exporter its reports go nowhere.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import itertools
import math
import os
import socket
import struct
import sys
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from time import monotonic
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# A name that starts with @ is in Linux's abstract namespace, and needs no file.
DEFAULT_SOCKETS = ("/run/gpuwhy/client.sock", "@gpuwhy")
PRECISIONS = ("bf16", "fp16", "fp8", "tf32", "fp32")
STEP_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, math.inf)
SEND_SECONDS = 0.25

# A datagram is a head, the totals and the steps in each bucket. Later versions only append.
MAGIC = b"gpuwhy\x00\x01"
# Magic, reporter's number, launch, GPU's UUID, precision, peak FLOPS.
HEAD = struct.Struct("<8sII64s8sd")
# State; seconds from the first step to the last; steps, samples, tokens, FLOPs; then the seconds of PHASES, or -1.
TOTALS = struct.Struct(f"<I8d{len(STEP_BUCKETS)}Q")
PHASES = ("data_wait", "copy", "checkpoint")
RUNNING, CHECKPOINTING, CLOSED = range(3)

_numbers = itertools.count()


def transformer_flops_per_token(
    parameters: float, layers: int, heads: int, head_dim: int, sequence_length: int, training: bool = True
) -> float:
    """As the PaLM paper counts: without recomputation, and without a discount for a causal mask.

    `parameters` are those in matrix products: no input embedding unless the output shares it, and only active experts.
    """
    forward = 2 * parameters + 4 * layers * heads * head_dim * sequence_length
    return 3 * forward if training else forward


def launch_of(environment: Mapping[str, str]) -> int:
    """A checksum that the ranks of one launch share, or 0 for a process that has no rank."""
    if "RANK" in environment or "LOCAL_RANK" in environment:
        names = [environment.get(name, "") for name in ("MASTER_ADDR", "MASTER_PORT")]
    else:
        names = [environment.get("PMIX_NAMESPACE", "")]
    return zlib.crc32(":".join(names).encode(errors="replace")) if any(names) else 0


class Reporter:
    """Counts for this process's GPU. `gpu` picks one by UUID where it uses several.

    `peak_flops` is for an accelerator that gpuwhy does not know, such as a TPU. `socket_path` defaults to
    $GPUWHY_SOCKET, and otherwise to the exporter's usual places.
    """

    def __init__(
        self,
        socket_path: str | os.PathLike[str] | None = None,
        flops_per_token: float | None = None,
        precision: str = "bf16",
        gpu: object = None,
        peak_flops: float | None = None,
    ) -> None:
        if precision not in PRECISIONS:
            raise ValueError(f"precision is {precision!r}; choose from {', '.join(PRECISIONS)}")
        for name, value in (("flops_per_token", flops_per_token), ("peak_flops", peak_flops)):
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} is {value!r}; give a positive number")
        if isinstance(gpu, int):
            raise ValueError("gpu is an index, which differs from job to job; give the GPU's UUID")
        chosen = socket_path or os.environ.get("GPUWHY_SOCKET")
        paths = [os.fspath(chosen)] if chosen else DEFAULT_SOCKETS
        self._addresses = [f"\0{path[1:]}" if path.startswith("@") else path for path in paths]
        self._flops_per_token = float(flops_per_token or 0)
        self._settings = (str(gpu or "").encode(), precision.encode(), float(peak_flops or 0))
        self._number = next(_numbers)
        self._head, self._pid = b"", 0
        self._socket: socket.socket | None = None
        self._state = RUNNING
        self._steps = self._samples = self._tokens = self._flops = 0.0
        self._phases = [-1.0] * len(PHASES)
        self._reported_phases = self._phases.copy()  # as of the last step, like the other totals
        self._buckets = [0] * len(STEP_BUCKETS)
        self._first_step_at = self._last_step_at = 0.0
        self._sent_at = -math.inf

    def step(self, tokens: float = 0, samples: float = 0, flops: float | None = None) -> None:
        """After each step, with this process's own share of it. Give plain numbers: a GPU's tensor must be awaited."""
        now = monotonic()
        if self._steps:
            self._buckets[bisect_left(STEP_BUCKETS, now - self._last_step_at)] += 1
        else:
            self._first_step_at = now
        self._last_step_at, self._state = now, RUNNING
        self._steps += 1
        self._reported_phases = self._phases.copy()
        tokens = _amount(tokens)
        self._tokens += tokens
        self._samples += _amount(samples)
        self._flops += tokens * self._flops_per_token if flops is None else _amount(flops)
        if now - self._sent_at >= SEND_SECONDS:
            self._send()

    def wrap(self, loader: Iterable[T]) -> TimedLoader[T]:
        """The same loader, with the wait for each batch timed."""
        return TimedLoader(loader, self)

    @contextlib.contextmanager
    def copying(self) -> Iterator[None]:
        """Times a copy to the device. A non-blocking one returns at once, and so counts as nothing."""
        started = monotonic()
        try:
            yield
        finally:
            self.add_time("copy", monotonic() - started)

    @contextlib.contextmanager
    def checkpointing(self) -> Iterator[None]:
        started, self._state = monotonic(), CHECKPOINTING
        self._send()
        try:
            yield
        finally:
            self._state = RUNNING
            self.add_time("checkpoint", monotonic() - started)
            self._send()

    def add_time(self, phase: str, seconds: float) -> None:
        """For `data_wait`, `copy` or `checkpoint` time that was measured elsewhere."""
        if phase in PHASES:
            index = PHASES.index(phase)
            self._phases[index] = max(self._phases[index], 0) + _amount(seconds)

    def close(self) -> None:
        """Says that training is over, so that the silence is no stall. A further step starts it again."""
        if self._socket and self._pid == os.getpid():
            self._state, self._reported_phases = CLOSED, self._phases.copy()
            self._send()
            self._socket.close()
            self._socket, self._sent_at = None, -math.inf
            atexit.unregister(self.close)

    def __enter__(self) -> Reporter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_socket": None}

    def _send(self) -> None:
        """Totals, so that a lost datagram loses nothing. Unconnected, so that a new exporter is found."""
        self._sent_at = monotonic()
        try:
            sender = self._socket or self._open()
        except (OSError, AttributeError):  # out of descriptors, or no Unix sockets here
            return
        elapsed = self._last_step_at - self._first_step_at
        counts = (self._steps, self._samples, self._tokens, self._flops)
        datagram = self._head + TOTALS.pack(self._state, elapsed, *counts, *self._reported_phases, *self._buckets)
        for address in self._addresses:
            try:
                sender.sendto(datagram, address)
            except (OSError, ValueError):
                continue
            return

    def _open(self) -> socket.socket:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        # Only now, since launchers may set a rank after the reporter was made.
        self._head, self._pid = HEAD.pack(MAGIC, self._number, launch_of(os.environ), *self._settings), os.getpid()
        atexit.register(self.close)
        return self._socket


def _amount(value: Any) -> float:
    try:
        number = float(value)
    except Exception:
        return 0.0
    return number if 0 <= number < 1e30 else 0.0


class TimedLoader(Generic[T]):
    def __init__(self, loader: Iterable[T], reporter: Reporter) -> None:
        self._loader, self._reporter = loader, reporter

    def __iter__(self) -> Iterator[T]:
        started = monotonic()
        for batch in self._loader:
            self._reporter.add_time("data_wait", monotonic() - started)
            yield batch
            started = monotonic()

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)


def count_batch(batch: Any) -> tuple[int, int]:
    """Tokens and samples. Tokens are the `input_ids`, padding included; other batches have only samples."""
    if isinstance(batch, Mapping) and hasattr(batch.get("input_ids"), "shape"):
        shape = batch["input_ids"].shape
        return math.prod(shape), shape[0] if len(shape) > 1 else 1
    parts = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, (list, tuple)) else [batch]
    return 0, next((part.shape[0] for part in parts if getattr(part, "shape", ())), 0)


class _Callback:
    """A framework fetches the next batch between two steps, so the time there is data wait unless it is claimed."""

    def __init__(self, reporter: Reporter | None = None, count: Callable[[Any], tuple[int, int]] = count_batch) -> None:
        self.reporter, self._count = reporter or Reporter(), count
        self._tokens = self._samples = 0
        self._marked_at, self._phase = monotonic(), "data_wait"

    def _mark(self, phase: str = "") -> None:
        now = monotonic()
        self.reporter.add_time(phase, now - self._marked_at)
        self._marked_at, self._phase = now, "data_wait"

    def _add(self, batch: Any) -> None:
        with contextlib.suppress(Exception):
            tokens, samples = self._count(batch)
            self._tokens, self._samples = self._tokens + tokens, self._samples + samples

    def _step(self) -> None:
        self.reporter.step(tokens=self._tokens, samples=self._samples)
        self._tokens = self._samples = 0
        self._mark()


class _HuggingFace(_Callback):
    def on_train_begin(self, *_: Any, model: Any, **__: Any) -> None:
        # The Trainer shows its callbacks no batches.
        def count(module: Any, arguments: Any, keywords: Any) -> None:
            if module.training:
                self._add(keywords or arguments)

        uncompiled = importlib.import_module("torch.compiler").disable(count)
        self._hook = model.register_forward_pre_hook(uncompiled, with_kwargs=True)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._mark("data_wait")

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._step()

    def on_save(self, *_: Any, **__: Any) -> None:
        self._mark("checkpoint")

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self._mark()

    on_log = on_evaluate = on_epoch_begin

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._hook.remove()
        self.reporter.close()


class _Lightning(_Callback):
    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self._mark(self._phase)

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, *_: Any, **__: Any) -> None:
        self._add(batch)
        self._step()

    def on_save_checkpoint(self, *_: Any, **__: Any) -> None:
        self._phase = "checkpoint"  # called before the file is written

    def on_train_epoch_start(self, *_: Any, **__: Any) -> None:
        self._mark("checkpoint" if self._phase == "checkpoint" else "")

    on_validation_start = on_validation_end = on_train_epoch_start

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.reporter.close()


def __getattr__(name: str) -> type:
    """`HuggingFaceCallback` and `LightningCallback` inherit from their framework, so they are made when asked for."""
    if name == "HuggingFaceCallback":
        bases: tuple[type, type] = (_HuggingFace, importlib.import_module("transformers").TrainerCallback)
    elif name == "LightningCallback":
        is_old_name = "pytorch_lightning" in sys.modules and "lightning" not in sys.modules
        bases = (
            _Lightning,
            importlib.import_module("pytorch_lightning" if is_old_name else "lightning.pytorch").Callback,
        )
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    made = globals()[name] = type(name, bases, {"__module__": __name__})
    return made
