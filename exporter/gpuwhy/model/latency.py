from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.metric import Counter, Distribution, Gauge, Histogram, Label, Record


@dataclass(frozen=True, kw_only=True)
class TargetId(Record):
    prefix = "probe"
    target: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class Target(TargetId):
    resolved: Annotated[bool, Gauge("0 while the target's name has no address.")]
    method_info: Annotated[dict[str, float], Gauge("How it is probed: `icmp` or `tcp`. Always 1.", by="method")]
    sent_total: Annotated[int, Counter("Probes sent, one a second.")]
    lost_total: Annotated[int, Counter("Probes without an answer in 0.9 s.")]
    round_trip_seconds: Annotated[Distribution, Histogram("Round-trip time of the answered probes.")]


@dataclass(frozen=True, kw_only=True)
class Targets(Record):
    targets: tuple[Target, ...]
