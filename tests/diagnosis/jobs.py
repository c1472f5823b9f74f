"""Made-up jobs as summaries of their ranks, with the right verdict. Both the function and the rules must give it."""

from dataclasses import replace
from typing import NamedTuple

from gpuwhy.diagnosis.job import RankSummary
from gpuwhy.model.ranks import StallState

WORK = 0.9


class Job(NamedTuple):
    ranks: list
    situation: str
    culprit: int | None = None
    lost: float | None = None
    unseen: int = 0
    """It has this many more ranks, on a node that is not scraped."""


def works(share=1, **more):
    """It looks busy all the time, and its node sees no wait."""
    return RankSummary(work=WORK * share, **more)


def slow(share):
    return RankSummary(own=share, lost=share, work=WORK * (1 - share))


def waits(share, seen=None):
    return RankSummary(lost=share if seen is None else seen, work=WORK * (1 - share))


def stands(share):
    return replace(waits(share), standstill=share)


def stalled(state, seconds=300, shows_a_hang=False):
    how = stands(1) if state == "waiting" else slow(1)
    return replace(how, stall=StallState(state), stalled_seconds=seconds, shows_a_hang=shows_a_hang)


ALONE = RankSummary(is_in_step=False)
SPINS, SEEMS_TO_SPIN = stalled("waiting", shows_a_hang=True), stalled("waiting")
JOBS = {
    "healthy": Job([works()] * 4, "none", lost=0),
    "a_slow_rank": Job([waits(0.6), waits(0.6), slow(0.6), waits(0.6)], "slow_rank", 2, 0.6),
    "a_slow_rank_whose_siblings_show_no_wait": Job([slow(0.25), *[waits(0.25, seen=0)] * 3], "slow_rank", 0, 0.25),
    "a_slow_rank_of_a_pipeline": Job([slow(0.5), waits(0.55), waits(0.8), waits(0.7)], "slow_rank", 0, 0.6375),
    "two_ranks_slow_in_turn": Job(
        [*(replace(slow(each), work=WORK / 2) for each in (0.2, 0.3)), *[waits(0.5)] * 6], "slow_rank", 1, 0.4375
    ),
    "a_slow_rank_beside_one_that_is_not_scraped": Job([waits(0.5), slow(0.5)], "slow_rank", 1, 0.5, unseen=2),
    "all_ranks_starve": Job([slow(0.5), slow(0.46), slow(0.48)], "none", lost=0.48),
    "launched_together_but_not_in_step": Job([works(), slow(0.5), works()], "none", lost=1 / 6),
    "independent_tasks": Job([ALONE] * 3, "none"),
    "uneven_stages": Job([waits(0.6), works(), waits(0.4)], "uneven", lost=1 / 3),
    "a_light_stage_has_time_to_spare": Job([waits(0.6), works(), replace(slow(0.2), work=0.5)], "uneven"),
    "rank_0_saves": Job([slow(0.3), *[stands(0.3)] * 3], "slow_rank", 0, 0.3),
    "rank_0_tokenizes": Job([slow(1), *[SPINS] * 3], "slow_rank", 0, 1),
    "rank_0_evaluates": Job([works(), *[SPINS] * 3], "lone_rank", 0, 0.75),
    "rank_1_evaluates_now_and_then": Job([stands(0.4), works()], "lone_rank", 1, 0.2),
    "all_slowed_together": Job([waits(0.5)] * 4, "all_slow", lost=0.5),
    "a_lossy_link": Job([waits(0.5), replace(waits(0.5), has_link_trouble=True)], "interconnect", lost=0.5),
    "a_slow_rank_on_a_lossy_fabric": Job([slow(0.5), replace(waits(0.5), has_link_trouble=True)], "slow_rank", 0, 0.5),
    "a_rank_deadlocks": Job([SPINS, stalled("idle"), SPINS], "stuck_rank", 1),
    "the_same_without_counters": Job([SEEMS_TO_SPIN, stalled("idle"), SEEMS_TO_SPIN], "stuck_rank", 1),
    "a_rank_blocks": Job([SPINS, stalled("blocked")], "stuck_rank", 1),
    "a_rank_idles_beside_one_without_stacks": Job([stalled("blocked"), SPINS, stalled("idle")], "stuck_rank", 2),
    "two_ranks_without_stacks": Job([stalled("blocked"), SEEMS_TO_SPIN, stalled("blocked")], "all_stuck"),
    "a_rank_is_in_another_collective": Job(
        [replace(SPINS, line=each) for each in ("a", "b", "a", "")], "stuck_rank", 1
    ),
    "ranks_are_in_two_collectives": Job([replace(SPINS, line=each) for each in "aabb"], "all_stuck"),
    "a_rank_is_stopped_under_gloo": Job([stalled("blocked"), stalled("stopped")], "stuck_rank", 1),
    "a_rank_died": Job([SPINS, SPINS, stalled("gone", 305)], "dead_rank", 2),
    "a_rank_died_before_a_long_step": Job([SPINS, SPINS, stalled("gone", 340)], "dead_rank", 2),
    "a_rank_of_an_earlier_step": Job([SPINS, SPINS, stalled("gone", 500)], "all_stuck", unseen=-1),
    "all_wait": Job([SPINS] * 3, "all_stuck"),
    "all_seem_to_wait": Job([SEEMS_TO_SPIN] * 3, "all_stuck"),
    "all_idle_and_report_no_step": Job([stalled("idle", shows_a_hang=True)] * 2, "all_stuck"),
    "all_idle": Job([stalled("idle")] * 2, "none"),
    "suspended": Job([stalled("stopped")] * 2, "none"),
    "all_that_are_scraped_wait": Job([SPINS] * 3, "may_hang", unseen=1),
    "a_deadlock_beside_a_node_that_is_not_scraped": Job([SPINS, stalled("idle")], "slow_rank", 1, 1, unseen=1),
}
