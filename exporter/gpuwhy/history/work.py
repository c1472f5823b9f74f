"""Counts into the accounts the work that training clients and inference servers report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpuwhy.history.open_account import OpenAccount
from gpuwhy.model.account import Account
from gpuwhy.model.training import Progress
from gpuwhy.signals.host_facts import HostFacts

_JUST_BEGUN_SECONDS = 4
_NO_PROGRESS = Progress(elapsed=0, steps=0, samples=0, tokens=0, flops=0, phase_seconds={})


class WorkCounter:
    def __init__(self) -> None:
        self._progress: dict[tuple[int, int], Progress] = {}
        """The totals that have been counted for each training client, by its pid and number."""
        self._served: dict[str, tuple[float, dict[str, float]]] = {}
        """The same for each server, with their time."""

    def count(self, host: HostFacts, jobs: Sequence[OpenAccount], on_gpu: Mapping[str, Sequence[OpenAccount]]) -> None:
        self._count_reports(host, jobs)
        before, self._served = self._served, {each.server: (each.read_at, each.totals) for each in host.servers}
        for server in (each for each in host.servers if each.server in before):
            since, totals = before[server.server]
            gains = {name: total - totals[name] for name, total in server.totals.items() if name in totals}
            # On a shared GPU it is not known whose server it is.
            own = {job for gpu in server.gpus for job in on_gpu.get(gpu.uuid, ())}
            if len(own) == 1 and gains and min(gains.values()) >= 0 and server.read_at > since:
                own.pop().count(gains | {"serving_seconds": server.read_at - since})

    def _count_reports(self, host: HostFacts, jobs: Sequence[OpenAccount]) -> None:
        """Adds the progress that each training client has reported to its job's account.

        A client reports running totals. If the job has unwatched time, its first totals are only a baseline, since they
        include work that gpuwhy did not watch.
        """
        progress, reporters = {}, dict[str, int]()
        for signals in host.training:
            report, key = signals.report, (signals.report.pid, signals.report.number)
            job = next((each for each in reversed(jobs) if _has_pid(each.account, report.pid)), None)
            if job is None:
                continue
            now = progress[key] = report.progress
            before = self._progress.get(
                key,
                now
                if job.account.unwatched_seconds or (job.was_there_first and now.elapsed > _JUST_BEGUN_SECONDS)
                else _NO_PROGRESS,
            )
            if now.steps >= before.steps:
                # The client's clock stops at its last step, so it does not show a job that has stood still since.
                elapsed = max(now.elapsed + report.silent_seconds * signals.is_stalled, before.elapsed)
                now = progress[key] = replace(now, elapsed=elapsed)
            reporters[job.row] = reporters.get(job.row, 0) + (not report.is_closed)
            job.account.reporters = max(job.account.reporters, reporters[job.row], 1)
            if now.steps < 2:
                progress[key] = before
            elif now.steps > before.steps or (signals.is_stalled and now.steps == before.steps):
                job.count(_gains(before, now, signals.peak_flops))
        self._progress = progress


def _has_pid(account: Account, pid: int) -> bool:
    return any(each.startswith(f"{pid}@") for each in account.processes)


def _gains(before: Progress, now: Progress, peak_flops: float | None) -> dict[str, float]:
    """Returns what a client's totals have gained between two reports, under the names of `Account.counts`."""
    gains = {name: getattr(now, name) - getattr(before, name) for name in ("steps", "samples", "tokens")}
    # The client's clock starts at the end of the first step, which is taken to have lasted as long as the others.
    first_step = 0 if before.steps else now.elapsed / (now.steps - 1)
    gains["step_seconds"] = now.elapsed - before.elapsed + first_step
    gains["reported_peak_seconds"] = (now.flops - before.flops) / peak_flops if peak_flops else 0
    return {name: gain for name, gain in gains.items() if gain > 0}
