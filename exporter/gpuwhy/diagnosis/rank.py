"""One GPU as a rank of a job: whether it works, waits for the others, or holds them up."""

from dataclasses import dataclass

from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.verdict import Verdict
from gpuwhy.signals.gpu import GpuSignals, power_share
from gpuwhy.signals.series import Series
from gpuwhy.signals.work import Work
from gpuwhy.text import percent

# A GPU that only spins in a collective draws little more than one that idles.
_SPINNING_POWER = 0.3
_WAITING_FOR_OTHERS = ("waiting on a queue or a lock", "waiting for something unseen")


@dataclass(frozen=True, kw_only=True)
class Rank:
    verdict: Verdict
    """On this GPU by itself."""
    series: Series[Gpu]
    signals: GpuSignals
    work: Work
    looks_busy: bool

    @property
    def cause(self) -> Cause:
        return self.verdict.finding.cause

    def main_thread(self, *activities: str) -> float:
        shares = self.verdict.job.time["main"] if self.verdict.job else {}
        return sum(shares.get(activity, 0) for activity in activities)

    def spinning(self) -> str | None:
        """The evidence, if the GPU looks busy and does little."""
        busy, sm = f"it looks {percent(self.verdict.busy_ratio or 0)} busy", self.signals.sm_activity_ratio
        if not self.looks_busy:
            return None
        if self.cause is Cause.HANG:
            return f"{busy}, but neither computes nor moves data"
        if self.cause is Cause.SMALL_KERNELS:
            return f"{busy}, but its SMs work {percent(sm or 0)} of the time"
        draw = power_share(self.series)
        if self.cause is Cause.NONE and sm is None and draw is not None and draw < _SPINNING_POWER:
            return f"{busy}, but draws {percent(draw)} of its power limit"
        return None

    def blocking(self) -> str | None:
        """The evidence, if the GPU idles while its main thread waits for no resource, as in a collective on the CPU."""
        share, idle = self.main_thread(*_WAITING_FOR_OTHERS), 1 - (self.verdict.busy_ratio or 0)
        if self.looks_busy or self.cause not in (Cause.APPLICATION, Cause.UNKNOWN, Cause.NO_WORK) or share < 0.6 * idle:
            return None
        return f"the main thread waits {percent(share)} of the time, and for no resource of this host"

    def holds_others_up(self) -> bool:
        is_starved = not self.looks_busy and self.cause.subsystem != "none" and not self.blocking()
        return is_starved or self.cause in (Cause.THERMAL, Cause.POWER)

    def intensity(self) -> float | None:
        """Work for each busy second. SM activity would not do, since a spinning kernel has it too."""
        signals, busy = self.signals, self.verdict.busy_ratio
        inside = (signals.tensor_activity_ratio, signals.dram_activity_ratio)
        work = signals.memory_activity_ratio if None in inside else sum(filter(None, inside))
        return work / busy if work is not None and busy else None
