"""Words the verdict on a job across nodes."""

from collections.abc import Mapping, Sequence

from gpuwhy.model import caveats
from gpuwhy.model.ranks import JobVerdict, RankPlace, Situation
from gpuwhy.text import counted

_MOST_NAMED, _MOST_GROUPS = 4, 5
# `{who}` is the ranks that wait, and `{rank}` the one that they wait for.
_SENTENCES: dict[str, str] = {
    Situation.SLOW_RANK: "{who} for {rank}",
    Situation.LONE_RANK: "{who} while {rank}, works alone",
    Situation.STUCK_RANK: "No rank makes progress. {who} for {rank}, which is stuck",
    Situation.DEAD_RANK: "No rank makes progress. {who} for {rank}, whose process has ended",
    Situation.ALL_STUCK: "No rank makes progress, and all wait for each other",
    Situation.MAY_HANG: "No rank that is seen makes progress",
    Situation.INTERCONNECT: "{who} in collectives, while links between them are faulty",
    Situation.ALL_SLOW: "All ranks wait in collectives, and none is slower than the others",
    Situation.UNEVEN: "{who} in collectives for ranks with more work, as the stages of a pipeline do",
}


def rank_words(place: RankPlace, has_node: bool = True) -> str:
    """Returns words such as `rank 17, on node n2, GPU 1`."""
    rank = f"process {place.pid}" if place.rank is None else f"rank {place.rank}"
    return f"{rank}, on {f'node {place.node}, ' * bool(has_node and place.node)}GPU {place.gpu}"


def headline(verdict: JobVerdict, since: str) -> str:
    """Says in a few sentences who waits for whom, and since when.

    `since` is the verdict's time in words, if it has one.
    """
    are_all = verdict.waiting + bool(verdict.culprit) >= verdict.ranks_seen
    who = "All wait" if are_all else f"{counted(verdict.waiting, 'rank')} wait{'s' * (verdict.waiting == 1)}"
    text = _SENTENCES.get(verdict.situation, "").format(who=who, rank=verdict.culprit and rank_words(verdict.culprit))
    if verdict.situation == Situation.ALL_SLOW and verdict.is_uncertain:
        text = "All ranks that are seen wait in collectives"
    elif verdict.situation == Situation.ALL_SLOW and since:
        text, since = f"All ranks slowed together at about {since}", ""
    sentences = [f"{text}."] if text else []
    if since:
        sentences.append(f"That began at about {since}.")
    if verdict.is_uncertain:
        sentences.append(f"This is uncertain, since only {verdict.ranks_seen} of its {verdict.ranks} ranks are seen.")
    return " ".join(sentences)


def hang_advice(verdict: JobVerdict, groups: Mapping[str, Sequence[RankPlace]]) -> tuple[list[str], str]:
    """Returns the evidence and the fix for a hang. `groups` has the ranks by where they stand in their code."""
    largest_first = sorted(groups.items(), key=lambda item: -len(item[1]))
    # The smallest group is always shown, since a rank that stands apart is the likeliest to be at fault.
    shown = [*largest_first[: _MOST_GROUPS - 1], *largest_first[_MOST_GROUPS - 1 :][-1:]]
    evidence = [f"{_ranks_in_words(ranks)} {'is' if len(ranks) == 1 else 'are'} {place}" for place, ranks in shown]
    restart = "then restart the job from its last checkpoint"
    if not (culprit := verdict.culprit):
        return evidence, f"check the links, and that all ranks call the same collective with the same shapes; {restart}"
    if verdict.situation == Situation.DEAD_RANK:
        return (
            evidence,
            f"see the job's log and `dmesg -T` on {culprit.node} for why process {culprit.pid} ended; {restart}",
        )
    gpus_with_a_line = {(each.node, each.gpu) for ranks in groups.values() for each in ranks}
    if (culprit.node, culprit.gpu) in gpus_with_a_line:
        return evidence, f"find out why process {culprit.pid} does not get past that line; {restart}"
    return (
        evidence,
        f"see where it stands with `py-spy dump --nonblocking --pid {culprit.pid}` on {culprit.node}; {restart}",
    )


def collective_advice(verdict: JobVerdict) -> tuple[str, str]:
    """Returns the title and the fix for the waits that no rank is blamed for."""
    if verdict.is_uncertain:
        return "waiting in collectives", "look at the nodes that gpuwhy did not see, since a slow rank may be there"
    if verdict.situation == Situation.UNEVEN:
        return "ranks with uneven work", "even out the work between the ranks, or keep more micro-batches in flight"
    if verdict.situation == Situation.ALL_SLOW and verdict.since:
        return (
            "all ranks slowed together",
            "look at what changed then: the links' speed, other traffic, or the job's own work",
        )
    return "waiting in collectives", (
        "check with NCCL_DEBUG=INFO that it uses the fast network; otherwise do more work between collectives, as with"
        f" gradient accumulation; {caveats.TRY_FIRST}"
    )


def _ranks_in_words(ranks: Sequence[RankPlace]) -> str:
    if len(ranks) == 1:
        return f"{rank_words(ranks[0])},"
    numbers = sorted(each.rank for each in ranks if each.rank is not None)
    is_listed = len(numbers) == len(ranks) <= _MOST_NAMED
    return f"ranks {', '.join(map(str, numbers))}" if is_listed else counted(len(ranks), "rank")
