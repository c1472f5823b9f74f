"""Measures and judges a file system's reads, by running fio (https://fio.readthedocs.io/) on a temporary file."""

import os
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuwhy.errors import UserError
from gpuwhy.model import caveats
from gpuwhy.text import size
from gpuwhy.tuning import programs
from gpuwhy.tuning.check import Check, passed, unknown, warning

Progress = Callable[[str, float | None], AbstractContextManager[object]]
SMALL_READ_BYTES = 4096
_DEPTH = 32
_LONGEST_WRITE = 1800
# A job's reads come in bursts, so a device that only just keeps up still starves it.
_HEADROOM = 1.2


@dataclass(frozen=True)
class Reads:
    bytes_per_second: float
    operations_per_second: float
    mean_latency_seconds: float


def measure(folder: Path, file_bytes: int, seconds: float, progress: Progress) -> dict[str, Reads]:
    """Writes a test file in the folder, reads it past the page cache, and returns `sequential` and `random` reads."""
    fio = programs.require("fio")
    try:
        space = os.statvfs(folder)
        if (free := space.f_bavail * space.f_frsize) < 2 * file_bytes:
            raise UserError(
                f"{folder} has {size(free)} free, and the test wants twice its file of {size(file_bytes)};"
                " give a smaller --size"
            )
        # The file has no name, so it vanishes however this process ends, and fio never sees the user's path.
        with tempfile.TemporaryFile(dir=folder, prefix=".gpuwhy-bench-") as file:
            file.truncate(file_bytes)

            def run(label: str, limit: float | None, *options: str) -> dict[str, Any]:
                timed = ("--time_based", f"--runtime={round(limit * 1000)}ms") if limit else ()
                with progress(label, limit):
                    return _fio(fio, file.fileno(), file_bytes, (*options, *timed), (limit or _LONGEST_WRITE) + 60)

            # Each block gets new bytes, or else compression and deduplication would hide the device's speed.
            run("Writing the test file", None, "--rw=write", "--bs=1M", "--refill_buffers", "--end_fsync=1")
            jobs = {
                "sequential": run("Sequential reads", seconds, "--rw=read", "--bs=1M"),
                "random": run("Small random reads", seconds, "--rw=randread", f"--bs={SMALL_READ_BYTES}"),
            }
    except OSError as error:
        raise UserError(f"cannot write in {folder}: {error.strerror}; give a folder on the same file system") from None
    reads = {name: job["read"] for name, job in jobs.items()}
    return {name: Reads(each["bw_bytes"], each["iops"], each["lat_ns"]["mean"] / 1e9) for name, each in reads.items()}


def _fio(fio: str, descriptor: int, file_bytes: int, options: tuple[str, ...], timeout: float) -> dict[str, Any]:
    """Runs one fio job with direct I/O on the open file, and returns that job's part of the JSON."""
    target = (f"--filename=/proc/self/fd/{descriptor}", f"--size={file_bytes}", "--allow_file_create=0")
    engine = ("--direct=1", "--ioengine=libaio", f"--iodepth={_DEPTH}", "--thread")
    command = (fio, "--output-format=json", "--name=gpuwhy", *target, *engine, *options)
    answer = programs.run_for_json(command, timeout, [descriptor])
    job: dict[str, Any] = next(iter(answer.get("jobs", ())), {"error": -1})
    if job["error"]:
        reason = os.strerror(job["error"]) if job["error"] > 0 else answer["complaints"][:300]
        raise UserError(f"fio failed: {reason}; the file system must allow direct I/O, which bypasses the cache")
    return job


def judge(results: dict[str, Reads], need: float | None) -> list[Check]:
    """Checks both kinds of read against `need`, which is in bytes per second."""
    large, small = results["sequential"], results["random"]
    details = {
        "sequential reads": f"{size(large.bytes_per_second)}/s in blocks of 1 MiB",
        "small random reads": f"{small.operations_per_second:,.0f} a second of 4 KiB"
        f" ({size(small.bytes_per_second)}/s),"
        f" {small.mean_latency_seconds * 1000:.2g} ms each with {_DEPTH} at once",
    }
    if need is None:
        return [unknown(name, detail, "give --need to have it judged") for name, detail in details.items()]
    (large_name, large_detail), (small_name, small_detail) = details.items()
    times_the_need = large.bytes_per_second / need
    large_detail += f", {times_the_need:.2f} times the {size(need)}/s needed"
    if times_the_need < _HEADROOM:
        verdict = "it cannot feed the job" if times_the_need < 1 else "that leaves no room for bursts"
        fix = "copy the data to local NVMe, stripe more drives, or compress it without loss"
        return [warning(large_name, f"{large_detail}; {verdict}", fix), unknown(small_name, small_detail)]
    if small.bytes_per_second >= need:
        return [passed(large_name, large_detail), passed(small_name, small_detail)]
    smallest_file = size(need / max(small.operations_per_second, 1))
    fix = f"if your files are smaller than {smallest_file}, pack them into shards; {caveats.SHARDS}"
    return [passed(large_name, large_detail), unknown(small_name, f"{small_detail}; enough for larger files only", fix)]
