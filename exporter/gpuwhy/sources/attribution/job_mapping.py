"""Reads the folder that a Slurm prolog fills for dcgm-exporter: a file for each GPU, with a job id on each line.

The README of https://github.com/NVIDIA/dcgm-exporter describes it as HPC job mapping.
"""

import codecs
import os
import re

from gpuwhy.model.workload import Allocation, JobAllocations, Owner
from gpuwhy.sources.host_reader import HostReader, SourceAbsentError, read_text

# A file is named by the GPU's index, by its index and a MIG instance, or by a UUID.
_FILE_NAME = re.compile(r"(\d{1,4})(?:\.\d{1,4})?|((?:GPU|MIG)-[\w-]+)", re.ASCII)
# Slurm writes 4711, 4711_3, 4711+1 or a SLUID. PBS and LSF write 4711.server and 4711[3].
_JOB_ID = re.compile(r"\d+(?:[_+]\d+|\[\d*\])?(?:\.[\w.-]+)?|s[0-9A-Z]{13}", re.ASCII)
_LONGEST_FILE, _LONGEST_ID = 65536, 64


def read(reader: HostReader, folder: str | None) -> JobAllocations:
    if folder is None:
        raise SourceAbsentError("attribution.job_mapping_dir is not set")
    allocations = []
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if not (device := _FILE_NAME.fullmatch(name)) or not os.path.isfile(path):
            continue
        try:
            text = read_text(path, limit=_LONGEST_FILE)
        except FileNotFoundError:  # The job has just ended.
            continue
        except OSError as error:
            reader.report(path, error)
            continue
        if len(text.encode(errors="surrogateescape")) >= _LONGEST_FILE:  # Its last id may be cut in two.
            reader.report(path, f"too long for a list of jobs, at {_LONGEST_FILE >> 10} KiB or more")
            continue
        jobs, skipped = parse(text)
        if skipped:
            reader.report(path, f"skipped the line {skipped[0]!r:.60}; write one job id on each line, such as 4711")
        index, uuid = device.groups()
        allocations += [Allocation(device=uuid or str(int(index)), owner=Owner(hpc_job=job)) for job in jobs]
    return JobAllocations(allocations=tuple(allocations))


def parse(text: str) -> tuple[list[str], list[str]]:
    """Returns the distinct job ids in a file, and the lines that hold anything else.

    Only a line's first word counts, since some sites add the user's id. That word may be a list.
    """
    jobs, skipped = [], []
    for line in text.removeprefix(codecs.BOM_UTF8.decode()).splitlines():
        uncommented, _, _ = line.partition("#")
        # This closes up a list such as `1, 2; 3` into the one word `1,2,3`.
        words = ",".join(each.strip() for each in re.split("[,;]", uncommented)).split()
        ids = [each for word in words[:1] for each in word.split(",") if each]
        if all(len(each) <= _LONGEST_ID and _JOB_ID.fullmatch(each) for each in ids):
            jobs += ids
        else:
            skipped.append(line)
    return list(dict.fromkeys(jobs)), skipped
