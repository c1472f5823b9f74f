"""Holds what a fix may know of a job, so that it names the job's own values and never what is applied already."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpuwhy.model import caveats

# A fix that does something less often aims to bring it down to this share of the time.
_HARMLESS = 0.05
_FACTORS = (2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True, kw_only=True)
class Setup:
    settings: Mapping[str, str] = field(default_factory=dict)
    """These come from the probe and from the job's environment."""
    flags: tuple[str, ...] | None = None
    """An inference server was started with these slowing flags. It is None if its command line was not seen."""
    share: float = 0
    is_steady: bool = True
    """If not, one long stall may fill the window, and nothing shows how often it comes."""
    workers: int = 0
    free_cores: float | None = None
    quota_cores: float | None = None

    @property
    def rarer(self) -> int:
        """Returns how many times less often the finding's work would have to run to be harmless."""
        needed = self.share / max(1 - self.share, _HARMLESS) * (1 / _HARMLESS - 1) * self.is_steady
        return next((each for each in _FACTORS if each >= needed), _FACTORS[-1])

    def number(self, name: str) -> int | None:
        text = self.settings.get(name, "")
        return int(text) if text.isdecimal() else None

    def rarer_by(self, name: str) -> str:
        """Words the change of an interval, or returns "" if its value is not known."""
        return f"`{name}={now}` -> {now * self.rarer}" if (now := self.number(name)) else ""

    def more_workers(self, name: str) -> str:
        """Words the change of a loader's setting, or returns "" if it is not known how many cores are free."""
        if self.free_cores is None or (free := math.floor(self.free_cores + 0.5)) < 1:
            return ""
        # This many would keep the GPU fed, with one to spare.
        needed = math.ceil(max(self.workers, 1) / max(1 - self.share, _HARMLESS)) + 1
        cores = f"{free} cores are" if free > 1 else "1 core is"
        change = f"`{name}={self.workers}` -> {min(max(self.workers, 1) + free, needed)}"
        beside = "" if self.workers else " beside the one that loads now"
        return f"{change}, as {cores} free{beside}; {caveats.WORKERS}"

    def without_flags(self, *flags: str) -> str:
        """Words the removal of those of a server's flags that it may have."""
        given = [f"`{each}`" for each in flags if self.flags is None or each in self.flags]
        if not given:
            return "add a replica"
        *others, last = given
        listed = f"{', '.join(others)} and {last}" if others else last
        return f"{caveats.IF_VRAM_ALLOWS}, start it without {listed}; otherwise add a replica"


Fix = str | Callable[[Setup], str]
"""A function returns "" if it has nothing to say to this job."""


def worded(fix: Fix, setup: Setup) -> str:
    return fix if isinstance(fix, str) else fix(setup)
