"""Tells the stack watcher which processes the verdicts want stacks from."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator

from gpuwhy.diagnosis.code import stack_targets
from gpuwhy.diagnosis.procedure import verdict_on
from gpuwhy.runtime.monitor import Monitor, Snapshot
from gpuwhy.sampling.sampler import Sampler
from gpuwhy.sampling.stack_watcher import StackWatcher
from gpuwhy.settings.config import Config

# With fewer idle cores than this, a burst takes its CPU time from the jobs.
_ROOM_FOR_A_BURST = 0.1


def stack_requester(
    watcher: StackWatcher, pids: Collection[int] = (), is_for_all: bool = False
) -> Callable[[Snapshot], None]:
    """Returns a listener for the monitor that passes each snapshot's stack targets to `watcher`.

    A process in `pids` that is on no GPU gets a verdict of its own for this purpose.
    """

    def ask(snapshot: Snapshot) -> None:
        facts = {each.gpu.gpu: each for each in snapshot.facts.gpus}
        judged = [(facts[each.verdict.gpu.gpu], each.verdict) for each in snapshot.tracked]
        pids_on_no_gpu = set(pids).difference(*(verdict.gpu.pids for _, verdict in judged))
        judged_alone = [(each, verdict_on(each)) for each in map(snapshot.facts.of_process, pids_on_no_gpu)]
        targets = list(stack_targets([*judged, *judged_alone], is_for_all))
        free_cores = snapshot.facts.host.cores.free if targets else None
        watcher.ask(targets, is_host_full=free_cores is not None and free_cores < _ROOM_FOR_A_BURST)

    return ask


@contextlib.contextmanager
def sampling_stacks(sampler: Sampler, config: Config, pids: Collection[int]) -> Iterator[None]:
    """Runs the diagnosis in the background during a `with` block, only to choose whose stacks are sampled.

    This is for the commands that otherwise need no verdict until they have finished watching.
    """
    stop = threading.Event()
    if sampler.stacks:
        monitor = Monitor(sampler.window, lambda: config, 1)
        monitor.listeners["stacks"] = stack_requester(sampler.stacks, pids)
        threading.Thread(target=monitor.run, args=(stop,), name="diagnosis", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
