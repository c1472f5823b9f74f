"""Defines the readings from other programs' metrics endpoints: those of inference servers and of dcgm-exporter."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Distribution, Gauge, Histogram, Label, Record


class NoMetricsReason(StrEnum):
    METRICS_OFF = "metrics_off"
    NO_LISTENER = "no_listener"
    NO_PORT = "no_port"
    NO_ANSWER = "no_answer"
    SLEEPS = "sleeps"
    """The server is set to sleep when idle. It is not asked, because that would keep it awake."""


@dataclass(frozen=True, kw_only=True)
class ServerId(Record):
    prefix = "inference"
    server: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class Server(ServerId):
    """Holds one inference server's metrics, summed over its models."""

    up: Annotated[bool, Gauge("1 if the inference server's metrics could be read.")]
    engine: str = ""
    listener_of: tuple[int, ...] = ()
    """Lists the pids of the GPU processes that descend from the process that listens on the server's port."""
    was_found: bool = False
    """Is true if gpuwhy discovered the server, and false if the config lists it."""
    flags: tuple[str, ...] | None = None
    """Lists those of its flags that are known to slow an engine. It is None if its command line was not seen."""
    silence: NoMetricsReason | None = None
    front_end_seconds: Breakdown = field(default_factory=dict)
    """Maps the id of each thread that parses, tokenizes and answers requests to its CPU time."""
    calls: float | None = None
    """Counts Triton's requests to all its models, the steps of ensembles included, to show whether it has traffic."""
    requests_total: Annotated[float | None, Counter("Requests that were answered.")] = None
    tokens_total: Annotated[Breakdown, Counter("Tokens of the `prompt`s, and `generated` ones.", by="kind")] = field(
        default_factory=dict
    )
    queued_requests: Annotated[float | None, Gauge("Requests that wait for their turn.")] = None
    running_requests: Annotated[float | None, Gauge("Requests that are being worked on.")] = None
    cache_usage_ratio: Annotated[float | None, Gauge("Used share of the fullest KV cache.")] = None
    preemptions_total: Annotated[float | None, Counter("Requests that were put back for lack of cache.")] = None
    flops_per_gpu_total: Annotated[float | None, Counter("FLOPs on each GPU, by the server's own estimate.")] = None
    request_duration_seconds: Annotated[Distribution | None, Histogram("Time from a request to its whole answer.")] = (
        None
    )
    first_token_seconds: Annotated[Distribution | None, Histogram("Time from a request to its first token.")] = None


@dataclass(frozen=True, kw_only=True)
class Servers(Record):
    servers: tuple[Server, ...]


@dataclass(frozen=True, kw_only=True)
class DcgmActivity(Record):
    """Holds each GPU's shares of activity, from 0 to 1, as dcgm-exporter gives them."""

    by_uuid: dict[str, Breakdown]
