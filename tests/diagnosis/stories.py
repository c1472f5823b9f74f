"""Made-up jobs over minutes, as a running exporter follows them at its default window."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from gpuwhy.diagnosis.code import stack_targets
from tests.support.made_up_readings import COMPUTES, LISTENS, WAITS, a_rank, in_a_collective, io, power, workers
from tests.support.made_up_stacks import BACKWARD, line, timed_burst, with_bursts
from tests.support.replays import moments
from tests.support.scenes import HEALTHY_INSIDE, PID, readings_of, thread
from tests.support.stepped import window_of

GIB = 2**30


@dataclass(frozen=True)
class Part:
    """A stretch of a story. `busy` may be a list, which repeats second by second."""

    busy: float | list
    threads: tuple = (COMPUTES,)
    seconds: int = 1
    pid: int | None = PID
    vram: float = 20 * GIB
    inside: dict | None = None
    beside: int | None = None
    """The pid of a second process on the GPU."""
    stacks: dict | None = None
    """The main thread's samples in each second. They come in bursts of 5 s."""

    def __mul__(self, seconds):
        return replace(self, seconds=seconds)


EMPTY = Part(0, (), pid=None, vram=0)
FED = Part(0.96)
PREPARES = Part(0, vram=GIB)
READS = Part(0.4, (WAITS, *workers(2, running=0, read=1, details=io(read=GIB))))
DECODES = Part(0.4, (WAITS, *workers(2, running=1)))
SAVES = Part(0, (thread(PID, write=1, details=io(written=GIB)),))
SPINS = Part(1, inside={"sm": 0.12, "tensor": 0, "dram": 0, "fp32": 0})
RANK, LIGHTER = {"beside": a_rank()}, HEALTHY_INSIDE | {"tensor": 0.3, "dram": 0.2}
RESTS = Part(0, (thread(PID, running=0, lock=1),), vram=GIB)
SERVES = Part(0.1, (LISTENS,))
COLLECT, SORT = line("gc.collect()"), line("order = np.sort(scores)", "numpy/_core/fromnumeric.py:sort")
STEPS = Part(1, stacks={BACKWARD: 10})
COLLECTS, SORTS = Part(0, stacks={COLLECT: 10}), Part(0, stacks={SORT: 10})


@dataclass
class Story:
    parts: tuple
    causes: str = ""
    """Those that it should be shown in turn, without the `unknown` of the first seconds."""
    age: float | None = None
    """Of the process, at the story's start."""
    window: int = 30
    gpu: dict = field(default_factory=dict)
    """It may also have `beside`, for further readings."""

    @cached_property
    def windows(self):
        """One every 2 s, which is how often the exporter judges."""
        steps = [(part, second) for part in self.parts for second in range(part.seconds)]
        steps = [steps[0], *steps]

        def busy(at):
            part, second = steps[at]
            return part.busy[second % len(part.busy)] if isinstance(part.busy, list) else part.busy

        def part(at):
            return steps[at][0]

        def inside(at):
            return part(at).inside or {name: share * busy(at) for name, share in HEALTHY_INSIDE.items()}

        def threads(at):
            own = {"pid": part(at).pid, "tid": part(at).pid}
            return [replace(each, **own) if each.tid == PID else each for each in part(at).threads]

        listed = {
            "pids": lambda at: tuple(filter(None, [part(at).pid, part(at).beside])),
            "processes": lambda at: int(bool(part(at).pid)),
        }
        readings = readings_of(
            busy,
            threads,
            seconds=len(steps) - 1,
            job=lambda at: {"pid": part(at).pid or 0, "age_seconds": None if self.age is None else self.age + at},
            inside=inside,
            memory_used_bytes=lambda at: round(part(at).vram),
            **listed | self.gpu,
        )
        sampled = {end: [part(at).stacks for at in range(end - 4, end + 1)] for end in range(5, len(steps), 5)}
        bursts = [(end, timed_burst(seconds)) for end, seconds in sampled.items() if all(seconds)]

        def window(now):
            plain = window_of([each for each in readings if now - self.window <= each[0] <= now], self.window)
            return with_bursts(plain, *(each for each in bursts if each[0] <= now)) if bursts else plain

        return list(map(window, range(2, len(steps), 2)))

    def told(self):
        """Each cause with the second at which it was first shown, and the last state."""
        shown = [(moment.facts.host.now, moment.tracked[0]) for moment in moments(self.windows)]
        runs = groupby(shown, key=lambda each: each[1].verdict.finding.cause)
        return [(cause, next(run)[0]) for cause, run in runs], shown[-1][1]

    def booked(self):
        """The whole seconds that each pattern lost."""
        entries = (entry for moment in moments(self.windows) for entry in moment.tracked[0].ledger.entries)
        lost = Counter()
        for finding, seconds in (each for entry in entries for each in entry.lost):
            lost[finding.pattern or finding.cause] += seconds
        return {name: round(seconds) for name, seconds in lost.items() if seconds >= 0.5}

    def is_sampled(self):
        *_, last = moments(self.windows)
        return bool(list(stack_targets([(last.facts.gpus[0], last.tracked[0].verdict)])))

    def shown(self):
        return " ".join(cause for cause, _ in groupby(cause for cause, _ in self.told()[0] if cause != "unknown"))


BLIPS = Part([0.3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], vram=2 * GIB)
STORIES = {
    "starts_and_works": Story((EMPTY * 6, PREPARES * 20, FED * 30), "idle starting none"),
    "compiles_for_minutes": Story((EMPTY * 6, BLIPS * 1, PREPARES * 200, FED * 20), "idle starting none"),
    "blips_and_then_works": Story((EMPTY * 6, BLIPS * 12, Part(0.4, vram=2 * GIB), FED * 20), "idle starting none"),
    "tunes_and_then_compiles": Story(
        (EMPTY * 6, PREPARES * 4, Part(0.95, vram=GIB) * 3, PREPARES * 12, FED * 20), "idle starting none"
    ),
    "loads_weights": Story(
        (EMPTY * 6, *(Part(0.05, vram=GIB * (1 + second)) for second in range(60)), replace(FED, vram=70 * GIB) * 20),
        "idle starting none",
    ),
    "tunes_within_a_long_window": Story(
        (EMPTY * 40, Part(0.3, vram=GIB) * 10, PREPARES * 4, FED * 20), "idle starting none", window=600
    ),
    "starved_from_its_first_step": Story((EMPTY * 30, PREPARES * 10, DECODES * 30), "idle starting cpu_loader"),
    "a_step_every_12_seconds": Story(
        (EMPTY * 30, PREPARES * 10, replace(DECODES, busy=[0.5] + [0] * 11) * 30), "idle starting cpu_loader"
    ),
    "a_step_every_40_seconds": Story(
        (EMPTY * 30, replace(READS, busy=[0] * 39 + [0.2]) * 30), "idle starting storage_read"
    ),
    "loads_its_last_weights": Story(
        (EMPTY * 30, *(Part(0.05, vram=GIB * 1.12**step) * 8 for step in range(6)), Part(0.96, vram=2 * GIB) * 20),
        "idle starting none",
    ),
    "joins_a_notebook": Story(
        (RESTS * 40, replace(PREPARES, beside=99) * 30, replace(FED, beside=99) * 20), "no_work starting none"
    ),
    "never_gets_going": Story((EMPTY * 6, PREPARES * 620), "idle starting cpu_main"),
    "an_open_notebook": Story((EMPTY * 6, RESTS * 40), "idle starting no_work"),
    "young_when_the_exporter_starts": Story((PREPARES * 20, FED * 20), "starting none", age=60),
    "old_when_the_exporter_starts": Story((PREPARES * 20,), "cpu_main", age=240),
    "young_and_already_starved": Story((DECODES * 10,), "cpu_loader", age=20),
    "recovers": Story((READS * 40, FED * 12), "storage_read none"),
    "pauses_briefly_between_stalls": Story((SAVES * 10, FED * 6, SAVES * 10), "storage_write"),
    "saves_in_a_rhythm": Story((SAVES * 8, FED * 8, *(SAVES * 8, FED * 40) * 2), "", window=600),
    "bursts": Story((FED * 30, *(READS * 1, FED * 14) * 6), "none"),
    "stalls_briefly": Story((FED * 40, SAVES * 4, FED * 30), "none storage_write none"),
    "takes_turns_between_two_causes": Story((FED * 10, *(READS * 2, DECODES * 1, READS * 1) * 15), "none storage_read"),
    "hangs": Story((FED * 40, SPINS * 180), "none hang"),
    "stands_at_a_barrier": Story((FED * 40, SPINS * 100, FED * 40), "none"),
    "waits_briefly_for_a_rank": Story((FED * 40, SPINS * 3, FED * 20), "none"),
    "idles_and_then_stands_at_a_barrier": Story((FED * 30, Part(0) * 130, SPINS * 60), "none cpu_main"),
    "slows_by_a_third": Story((Part(1) * 60, Part(1, inside=in_a_collective(1 / 3)) * 90), "none collective", gpu=RANK),
    "evaluates_on_all_ranks": Story((Part(1) * 60, Part(1, inside=LIGHTER) * 90), "none", gpu=RANK),
    "changes_within_a_long_window": Story((FED * 30, READS * 22), "none storage_read", window=120),
    "recovers_with_dips": Story((READS * 40, Part([0.96, 0.96, 0.96, 0.96, 0.84, 0.84]) * 12), "storage_read none"),
    "stalls_in_a_rhythm": Story((READS * 12, *(FED * 12, READS * 12) * 6), "storage_read none storage_read"),
    "stalls_in_two_ways": Story((STEPS * 10, COLLECTS * 6, STEPS * 9, SORTS * 8, STEPS * 27), "none cpu_main none"),
    "stalled_minutes_ago": Story((FED * 20, SAVES * 6, FED * 240), "none storage_write none"),
    "a_hot_light_server": Story((SERVES * 100,), "thermal", gpu=power(1500, 200, sw_thermal=1)),
}
