"""A made-up cluster whose truth is known, and the series that its exporters would publish each minute."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.day.cluster import line

NODES, GPUS, KEPT_MINUTES = 6, 4, 5
MODEL, RERUNS_VARY_BY, SLOWED_SHARE = "made-up GPU", 0.02, 0.06
LOADER, SAVES, SLEEPS = ("cpu_loader", "few_workers"), ("storage_write", "checkpoint"), ("application", "sleep")
HOT, DISK, NFS = ("thermal", ""), ("storage_read", "slow_device"), ("storage_read", "remote_mount")
UNKNOWN, STARTS, UNUSED = ("unknown", ""), ("starting", ""), ("idle", "allocated")
# Each is a finding, its nodes, its GPUs, the part of the time in which it holds, and its share of the useful time.
FAULTS = (
    (HOT, [1], [2], (0.15, 0.6), 0.3),
    (DISK, [4], range(GPUS), (0.5, 0.7), 0.25),
    (("cpu_contention", ""), [3], [0], (0.75, 0.9), 0.4),
    (NFS, range(NODES), range(GPUS), (0.92, 0.97), 0.35),
)
PARTIES = {HOT: "node", DISK: "node", ("cpu_contention", ""): "node", NFS: "shared", UNKNOWN: "unclear"}
HABITS = ({}, {}, {LOADER: 0.35}, {SAVES: 0.12}, {LOADER: 0.15, SLEEPS: 0.1}, {UNKNOWN: 0.08})


@dataclass
class Job:
    id: int
    user: str
    group: str
    name: str
    places: list
    start: int
    end: int
    habits: dict
    unused: int
    """It never uses its last GPUs, this many."""
    shows_waits: bool
    """A node sees a wait in NCCL only by a sign, which some jobs do not give."""
    pace: float
    useful: list = field(default_factory=list)


@dataclass
class Truth:
    charges: Counter = field(default_factory=Counter)
    """Seconds by user, group, node, finding and party."""
    idle: dict = field(default_factory=dict)
    slowed: dict = field(default_factory=dict)
    """For each run that has ended: its pace over that of its name without a fault."""

    def by(self, field, *parties):
        found, at = Counter(), ("user", "group", "node", "finding").index(field)
        for key, seconds in self.charges.items():
            found[key[at]] += seconds * (key[4] in parties)
        return +found


def schedule(chance, minutes):
    """Whole nodes go to one job, or to one job for each GPU."""
    kinds = [
        (f"user{user}", f"lab{user % 3}", f"model-{user}{name}", chance.choice((1, 1, 4, 8, 12)), chance.choice(HABITS))
        for user in range(8)
        for name in "ab"
    ]
    free, jobs = dict.fromkeys(((node, gpu) for node in range(NODES) for gpu in range(GPUS)), 0), []
    while min(free.values()) < minutes:
        user, group, name, size, habits = chance.choice(kinds)
        nodes = sorted(range(NODES), key=lambda node: max(free[node, gpu] for gpu in range(GPUS)))[: size // GPUS]
        places = [(node, gpu) for node in sorted(nodes) for gpu in range(GPUS)] or [min(free, key=free.get)]
        start = max(free[each] for each in places) + chance.randint(1, 10)
        end = start + chance.randint(40, 240)
        free |= dict.fromkeys(places, end)
        pace = chance.gauss(1, RERUNS_VARY_BY) * (chance.uniform(0.5, 0.85) if chance.random() < SLOWED_SHARE else 1)
        unused, shows = 2 * (size == GPUS and user in ("user1", "user2", "user3")), chance.random() < 0.5
        jobs.append(Job(1000 + len(jobs), user, group, name, places, start, end, habits, unused, shows, pace))
    # One job is sure to hold unused GPUs at the end.
    last = max((each for each in jobs if each.start < minutes - 30), key=lambda it: (it.end > minutes, len(it.places)))
    last.unused, last.end = last.unused or 1, max(last.end, minutes + 1)
    return [each for each in jobs if each.start < minutes]


def own_losses(job, place, minute, minutes):
    if place in job.places[len(job.places) - job.unused :]:
        return {UNUSED: 1}
    if minute < job.start + 2:
        return {STARTS: 1}
    losses = dict(job.habits)
    for finding, nodes, gpus, (start, end), share in FAULTS:
        if place[0] in nodes and place[1] in gpus and start <= minute / minutes < end:
            losses[finding] = share * (1 - sum(losses.values()))
    return losses


class Cluster:
    """Its minute 0 is at the time of day `began`. The truth covers the first `judged` minutes."""

    def __init__(self, seed, began, judged, minutes):
        self._chance, self._began, self._judged = random.Random(seed), began, judged
        self.truth, self._samples = Truth(), defaultdict(list)
        for job in schedule(self._chance, minutes):
            self._run(job, min(job.end, minutes))
        for node in range(NODES):
            name = f'up{{instance="node{node}",job="gpuwhy"}}'
            self._samples[name] = [(self._scraped_at(node, minute), 1) for minute in range(-2, minutes)]

    def lines(self):
        return (f"{name} {value:.6f} {at}\n" for name, own in sorted(self._samples.items()) for at, value in own)

    def _scraped_at(self, node, minute):
        return self._began + 60 * (minute + 1) - 5 * node - 3

    def _run(self, job, end):
        counters, owner = Counter(), {"workload": f"slurm:{job.id}", "user": job.user}
        names = owner | {"name": job.name, "group": job.group, "model": MODEL, "driver_version": "580"}
        nodes, keys = Counter(node for node, _ in job.places), {}
        unused = job.places[len(job.places) - job.unused :]
        for minute in range(job.start, end + KEPT_MINUTES * (end == job.end)):
            gauges, started = {}, self._began + 60 * job.start
            if minute < end:
                counters.update(self._minute(job, minute))
                gauges = {(it, "workload_idle_since_timestamp_seconds", ("gpu", at)): started for it, at in unused}
            for node, count in nodes.items():
                gauges[node, "workload_gpus"], gauges[node, "workload_info"] = count, 1
                for name in ("start", "counted_since"):
                    gauges[node, f"workload_{name}_timestamp_seconds"] = started
                if minute >= end:
                    gauges[node, "workload_end_timestamp_seconds"] = self._began + 60 * end
                    gauges[node, "workload_pace", ("unit", "samples")] = 100 * job.pace * mean(job.useful)
            for key, value in (dict(counters) | gauges).items():
                if key not in keys:
                    labels = names if key[1] in ("workload_info", "workload_pace") else owner
                    labels = labels | dict(key[2:]) | {"job": "gpuwhy", "instance": f"node{key[0]}"}
                    keys[key] = self._samples[line(key[1], labels, 0)[0]]
                keys[key].append((self._scraped_at(key[0], minute), value))
        if job.start < self._judged < job.end:
            self.truth.idle |= {(f"node{it}", gpu, job.user): self._began + 60 * job.start for it, gpu in unused}
        if job.end < self._judged:
            self.truth.slowed[str(job.id)] = job.pace * mean(job.useful) / (1 - sum(job.habits.values()))

    def _minute(self, job, minute):
        """Gives the counters' gains. Each rank loses what the slowest loses."""
        own = {place: own_losses(job, place, minute, self._judged) for place in job.places}
        ranks = {place: sum(losses.values()) for place, losses in own.items() if UNUSED not in losses}
        slowest, gains = max(ranks, key=ranks.get, default=None), Counter()
        job.useful += [1 - ranks[slowest]] if ranks and STARTS not in own[slowest] else []
        for (node, gpu), losses in own.items():
            gains[node, "workload_gpu_held_seconds_total"] += 60
            wait, booked = ranks[slowest] - ranks[node, gpu] if (node, gpu) in ranks else 0, dict(losses)
            for finding, share in losses.items():
                self._charge(job, minute, node, finding, share)
            if wait > 1e-9:
                excess = {it: max(share - losses.get(it, 0), 0) for it, share in own[slowest].items()}
                for finding, share in excess.items():
                    self._charge(job, minute, slowest[0], finding, wait * share / sum(excess.values()))
                is_beside = node == slowest[0]
                booked |= (
                    {("straggler" if is_beside else "collective", ""): wait} if is_beside or job.shows_waits else {}
                )
            for (cause, pattern), share in booked.items():
                subsystem = "none" if cause in ("idle", "starting", "unknown") else "any"
                labels = {
                    "gpu": gpu,
                    "uuid": f"{node}-{gpu}",
                    "cause": cause,
                    "pattern": pattern,
                    "subsystem": subsystem,
                }
                # A verdict's share wavers from minute to minute.
                seconds = 60 * share * (self._chance.uniform(0.9, 1.1) if share < 0.9 else 1)
                gains[node, "gpu_finding_lost_seconds_total", *labels.items()] += seconds
                gains[node, "workload_gpu_lost_seconds_total", ("cause", cause)] += seconds
            if (node, gpu) in ranks and len(ranks) > 1:
                parts = {"judged": 1, "own": ranks[node, gpu], "lost": sum(booked.values()), "standstill": 0}
                for part, share in (parts | {"work": 1 - ranks[slowest]}).items():
                    gains[node, "rank_seconds_total", ("gpu", gpu), ("pid", gpu), ("part", part)] += 60 * share
        return gains

    def _charge(self, job, minute, node, finding, share):
        key = job.user, job.group, f"node{node}", finding[1] or finding[0], PARTIES.get(finding, "owner")
        self.truth.charges[key] += 60 * share * (minute < self._judged)


def mean(values):
    return sum(values) / len(values) if values else 1
