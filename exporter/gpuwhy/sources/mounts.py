"""/proc/PID/mountinfo"""

import re
from dataclasses import dataclass, field

from gpuwhy.sources.parsing import Parsed


@dataclass(frozen=True)
class Mount:
    mountpoint: str
    fstype: str
    device_number: str
    root: str
    read_only: bool
    mount_id: str = field(default="", compare=False)
    """A file system that is mounted again in the same way counts as the same, although its id is new."""


def parse(text: str) -> Parsed[list[Mount]]:
    mounts, skipped = [], []
    for line in filter(None, text.split("\n")):
        head, _, tail = (part.split(" ") for part in line.partition(" - "))
        head = list(filter(None, head))
        if len(head) < 6 or len(tail) < 3 or not head[4].startswith("/"):
            skipped.append(line)
            continue
        read_only = "ro" in head[5].split(",") + tail[2].split(",")
        mounts.append(Mount(unescape(head[4]), tail[0], head[2], head[3], read_only, head[0]))
    return Parsed(mounts or None, skipped)


def unescape(path: str) -> str:
    return re.sub(r"\\([01][0-7]{2})", lambda match: chr(int(match[1], 8)), path)
