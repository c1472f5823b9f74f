"""Gives every source its access to the host's files, so that one bad file costs only its own value."""

import errno
import math
import os
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from gpuwhy.sources.parsing import Parsed, parse_count

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

MAX_FILE_BYTES = 64 * 2**20
_SHORT_FILE_BYTES, _CHUNK = 64, 65536
_FOR_READING = os.O_RDONLY | os.O_CLOEXEC
_RETRY_REFUSED_SECONDS = 1800.0
# With these errors the kernel says that a file, a device or a feature does not exist on this machine.
_UNSUPPORTED = {errno.EINVAL, errno.EOPNOTSUPP}
_NOT_HERE = {errno.ENOENT, errno.ENOTDIR, errno.ENODEV, errno.ESRCH, *_UNSUPPORTED}


class SourceAbsentError(Exception):
    """This machine has no such hardware or kernel feature, which is no fault."""


class SourceError(Exception):
    """The source is there but gave nothing usable."""


@dataclass(frozen=True)
class Roots:
    """Says where the host's /proc, /sys and / are found, which differs in a container and in tests."""

    procfs: str = "/proc"
    sysfs: str = "/sys"
    rootfs: str = "/"


@dataclass(frozen=True)
class Problem:
    """Describes a fault that cost a source part of its reading. The poller logs and counts it."""

    subject: str
    detail: str
    dropped_value: bool = False
    """Is true if a value was read but was impossible, and false if the read itself failed."""


class Isolation(Protocol):
    def __call__(self, parts: Iterable[K], read: Callable[[K], V]) -> Mapping[K, V | Exception]:
        """Returns what `read` returned or raised for each part. A part that blocks gets a TimeoutError."""


@dataclass
class HostReader:
    """Reads files for one source, and collects the problems that it meets until the poller takes them."""

    roots: Roots
    isolation: Isolation
    problems: list[Problem] = field(default_factory=list)
    _has_answered: set[str] = field(default_factory=set)
    _refused_at: dict[str, float] = field(default_factory=dict)

    def report(self, subject: str, error: Exception | str) -> None:
        detail = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        self.problems.append(Problem(subject, detail))

    def drop(self, subject: str, value: object) -> None:
        """Notes that `subject` gave an impossible value, which the caller leaves out."""
        self.problems.append(Problem(subject, f"dropped the impossible value {value!r:.60}", dropped_value=True))

    def withdraw(self, subject_prefix: str) -> None:
        """Forgets the problems whose subject starts with this prefix, so that one report can replace them."""
        self.problems = [problem for problem in self.problems if not problem.subject.startswith(subject_prefix)]

    def take_problems(self) -> list[Problem]:
        taken, self.problems = self.problems, []
        return taken

    def each(self, parts: Iterable[K], read: Callable[[K], V]) -> dict[K, V]:
        """Reads each part in isolation, returns the results of those that succeed, and reports the others."""
        results = {}
        for part, result in self.isolation(parts, read).items():
            if isinstance(result, Exception):
                self.report(str(part), result)
            else:
                results[part] = result
        return results

    def text(self, path: str, ask_again: bool = True) -> str | None:
        """Returns an optional file's stripped text, or None.

        An error is reported unless it only says that the file or feature does not exist here. If `ask_again` is false,
        a file that the kernel has always refused as unsupported is not tried again for half an hour, and a refusal from
        a file that has answered before is reported.
        """
        if path in self._refused_at and time.monotonic() - self._refused_at[path] < _RETRY_REFUSED_SECONDS:
            return None
        try:
            text = read_text(path).strip()
        except OSError as error:
            refused = error.errno in _UNSUPPORTED
            if error.errno not in _NOT_HERE or (refused and path in self._has_answered):
                self.report(path, error)
            elif refused and not ask_again:
                self._refused_at[path] = time.monotonic()
            return None
        if not ask_again:
            self._has_answered.add(path)
        return text

    def count(self, path: str, ask_again: bool = True, highest: float = math.inf) -> int | None:
        """Returns the unsigned number in an optional file, or None. One that is garbled or too high is dropped."""
        text = self.text(path, ask_again)
        if text is None or text.startswith("N/A"):
            return None
        value = parse_count(text)
        if value is None or value > highest:
            self.drop(path, text)
            return None
        return value

    def host_file(self, name: str) -> str:
        """Reads a /proc file that differs by namespace as PID 1 sees it, or failing that as this process sees it."""
        procfs = self.roots.procfs
        try:
            return read_text(f"{procfs}/1/{name}")
        except (FileNotFoundError, PermissionError):
            return read_text(f"{procfs}/{name}" if name.startswith("net/") else f"{procfs}/self/{name}")

    def accept(self, path: str, parsed: Parsed[V]) -> V:
        """Returns a parser's value and reports the lines that it skipped. Raises SourceError if there is no value."""
        if parsed.value is None:
            raise SourceError(f"{path} holds nothing that can be parsed")
        for line in parsed.skipped:
            self.drop(path, line)
        return parsed.value


def read_text(path: str, limit: int | None = None) -> str:
    """Returns a file's text, or only its first `limit` bytes. Bytes that are not UTF-8 become surrogate escapes."""
    # Plain descriptors cost a third of open(), and /proc files may come a page at a time.
    try:
        descriptor = os.open(path, _FOR_READING)
    except ValueError:
        # The path holds a NUL, because it was built from a name in a garbled file.
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None
    try:
        first = os.read(descriptor, _CHUNK if limit is None else limit)
        # Most reads are of short sysfs attributes, which come whole, so a second read to find the end is saved.
        if len(first) < _SHORT_FILE_BYTES and first.endswith(b"\n") and "/sys/" in path:
            return first.decode(errors="surrogateescape")
        data = bytearray(first)
        while first and (chunk := os.read(descriptor, _CHUNK if limit is None else limit - len(data))):
            data += chunk
            if len(data) > MAX_FILE_BYTES:
                raise OSError(errno.EFBIG, f"larger than {MAX_FILE_BYTES >> 20} MiB", path)
    finally:
        os.close(descriptor)
    return data.decode(errors="surrogateescape")


def list_folder(path: str) -> list[str]:
    """Returns the sorted names in a folder, or an empty list if there is no such folder."""
    try:
        return sorted(os.listdir(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return []


def may_read(path: str) -> bool:
    """Returns whether this process can open the path for reading.

    It does not use access(), which before Linux 5.8 ignores the capabilities of users other than root.
    """
    try:
        os.close(os.open(path, _FOR_READING))
    except OSError:
        return False
    return True


def link_target(path: str) -> str:
    """Returns where a symbolic link points, or an empty string if the path cannot be read as one."""
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return ""
