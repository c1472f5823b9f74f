"""Derives the rates and tail latency of inference servers, and finds the GPUs that each of them uses."""

from dataclasses import dataclass, field
from statistics import fmean, median_low
from typing import Annotated

from gpuwhy.model.gpu import Gpu
from gpuwhy.model.inference import NoMetricsReason, Server, ServerId, Servers
from gpuwhy.model.metric import Breakdown, Distribution, Gauge, Label, Record, known
from gpuwhy.model.window import Window
from gpuwhy.model.workload import Workloads
from gpuwhy.settings.config import Config, Role
from gpuwhy.signals import figures
from gpuwhy.signals.series import Series, each_series, share

_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


@dataclass(frozen=True, kw_only=True)
class ServerGpu(Record):
    prefix = "inference"
    gpu: Annotated[int, Label()]
    uuid: Annotated[str, Label()]
    gpu_info: Annotated[int, Gauge("A GPU that the server uses. Always 1.")] = 1


@dataclass(frozen=True, kw_only=True)
class ServerSignals(ServerId):
    info: Annotated[
        Breakdown,
        Gauge("The engine: `vllm`, `sglang`, `tgi`, `triton`, `trtllm` or `llamacpp`. Always 1.", by="engine"),
    ]
    requests_per_second: Annotated[float | None, Gauge("Requests answered a second.")]
    tokens_per_second: Annotated[Breakdown, Gauge("`prompt` and `generated` tokens a second.", by="kind")]
    preemptions_per_second: Annotated[float | None, Gauge("Requests a second that are put back for lack of cache.")]
    latency_seconds: Annotated[
        Breakdown, Gauge("`mean`, `p50`, `p95` and `p99` of the requests that ended in the window.", by="statistic")
    ]
    time_to_first_token_seconds: Annotated[Breakdown, Gauge("The same for the first token.", by="statistic")]
    objective_seconds: Annotated[
        Breakdown, Gauge("The config's limit for the p99 of `latency` and of `first_token`.", by="measure")
    ]
    front_end_ratio: Annotated[
        float | None, Gauge("Share of one core that the busiest thread which takes the requests uses.")
    ] = None
    gpus: tuple[ServerGpu, ...] = ()
    totals: dict[str, float] = field(default_factory=dict)
    """It has answered this many `requests`, with this many `generated_tokens`."""
    read_at: float = 0
    engine: str = ""
    flags: tuple[str, ...] | None = None
    silence: NoMetricsReason | None = None
    running_while_queued: tuple[float, ...] = ()
    """This holds the number of running requests at each reading at which others had to wait."""
    flops_per_gpu: float | None = None
    """The server estimates that it does this many FLOPs a second on each GPU."""
    precision: str = "bf16"
    usual_queue: float | None = None
    """This is the median number of waiting requests over the window."""
    usual_cache: float | None = None
    """This is the mean used share of the KV cache over the window."""
    has_traffic: bool = True
    """This is false only if at least two readings show no request and no token."""

    @property
    def slots(self) -> float | None:
        """Returns the number of running requests if it stays nearly constant while others wait.

        That points to a limit on requests. A batch that is limited by tokens or by the cache varies in size.
        """
        running = self.running_while_queued
        return max(running) if len(running) > 1 and min(running) >= figures.FULL * max(running) else None


def server_signals(window: Window, gpus: list[Gpu], config: Config) -> tuple[ServerSignals, ...]:
    all_series = each_series(window.samples(Servers), lambda reading: reading.servers)
    listed = sum(not series.latest.was_found for series in all_series)
    return tuple(
        _signals(series, _gpus_of(series.latest, listed, gpus, window, config), config)
        for series in all_series
        if series.latest.up or series.latest.was_found
    )


def _signals(series: Series[Server], gpus: list[Gpu], config: Config) -> ServerSignals:
    server, settings = series.latest, config.inference.servers.get(series.latest.server)
    # A server that has stopped answering has no figures, however recent its last ones are.
    readings = [sample.value for sample in series.samples if sample.value.up] if server.up else [server]
    queues = [each.queued_requests for each in readings if each.queued_requests is not None]
    caches = [each.cache_usage_ratio for each in readings if each.cache_usage_ratio is not None]
    requests = series.rate(lambda each: each.requests_total)
    tokens = series.rates(lambda each: each.tokens_total)
    calls = series.rate(lambda each: each.calls)
    in_progress = any(each.running_requests or each.queued_requests for each in readings)
    return ServerSignals(
        server=server.server,
        info={server.engine: 1},
        requests_per_second=requests,
        tokens_per_second=tokens,
        preemptions_per_second=series.rate(lambda each: each.preemptions_total),
        latency_seconds=statistics(readings[0].request_duration_seconds, server.request_duration_seconds),
        time_to_first_token_seconds=statistics(readings[0].first_token_seconds, server.first_token_seconds),
        objective_seconds=known(latency=settings.latency_objective, first_token=settings.first_token_objective)
        if settings
        else {},
        front_end_ratio=share(max(series.rates(lambda each: each.front_end_seconds).values(), default=None), 1),
        totals=known(requests=server.requests_total, generated_tokens=server.tokens_total.get("generated")),
        read_at=series.samples[-1].at,
        engine=server.engine,
        flags=server.flags,
        silence=server.silence,
        running_while_queued=tuple(
            each.running_requests for each in readings if each.running_requests and each.queued_requests
        ),
        gpus=tuple(ServerGpu(gpu=gpu.gpu, uuid=gpu.uuid) for gpu in gpus),
        flops_per_gpu=series.rate(lambda each: each.flops_per_gpu_total),
        precision=settings.precision if settings else "bf16",
        usual_queue=median_low(queues) if queues else None,
        usual_cache=fmean(caches) if caches else None,
        has_traffic=bool(in_progress or requests or calls or any(tokens.values())) or len(readings) < 2,
    )


def statistics(first: Distribution | None, last: Distribution | None) -> Breakdown:
    """Returns the mean and the percentiles of what a histogram gained between two readings.

    Like Prometheus's histogram_quantile, it interpolates linearly within a bucket and never passes the highest bound.
    """
    if first is None or last is None or last.count <= first.count or last.total < first.total:
        return {}
    count, before = last.count - first.count, dict(first.buckets)
    gains = [(bound, below - before[bound]) for bound, below in last.buckets if bound in before]
    results = {"mean": (last.total - first.total) / count}
    if gains:
        results |= {name: _value_at_rank(gains, part * count) for name, part in _PERCENTILES.items()}
    return results


def _value_at_rank(buckets: list[tuple[float, float]], rank: float) -> float:
    """Interpolates the `rank`-th smallest value. `buckets` pairs each upper bound with the count of values up to it."""
    lower, count_to_lower = 0.0, 0.0
    for upper, count_to_upper in buckets:
        if count_to_upper >= rank:
            return lower + (upper - lower) * (rank - count_to_lower) / (count_to_upper - count_to_lower)
        lower, count_to_lower = upper, count_to_upper
    return lower


def _gpus_of(server: Server, server_count: int, gpus: list[Gpu], window: Window, config: Config) -> list[Gpu]:
    """Returns the GPUs that a server uses. `server_count` is the number of servers that the config lists.

    The config decides first, and then the processes behind the server's port. Failing both, a node's only listed server
    gets the GPUs that run its engine, or if it is local, those of the node's only job.
    """
    settings = config.inference.servers.get(server.server)
    if settings and settings.gpus:
        return [gpu for gpu in gpus if {gpu.uuid, str(gpu.gpu)} & set(settings.gpus)]
    if server.listener_of or server_count > 1 or server.was_found:
        return [gpu for gpu in gpus if set(gpu.pids) & set(server.listener_of)]
    reading = window.latest(Workloads)
    named = {each.uuid for each in (reading.workloads if reading else ()) if server.engine in each.engines}
    if named:
        return [gpu for gpu in gpus if gpu.uuid in named]
    in_use = [gpu for gpu in gpus if gpu.pids]
    is_the_only_job = len({pid for gpu in in_use for pid in gpu.pids}) == 1 or len(in_use) == 1
    could_serve = [gpu for gpu in in_use if config.gpus.pinned_role(gpu.gpu, gpu.uuid) is not Role.TRAINING]
    return could_serve if is_the_only_job and settings and settings.is_local else []
