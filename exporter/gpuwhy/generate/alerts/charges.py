"""Defines the recording rules behind the rankings. They move a rank's wait to the finding that it waits for."""

from gpuwhy.generate.alerts import ranks
from gpuwhy.generate.alerts.losses import IS_A_BOTTLENECK, Losses, with_finding
from gpuwhy.generate.alerts.rule import relabelled
from gpuwhy.model.cause import WAITS, Cause
from gpuwhy.model.parties import FINDINGS_OF, Party
from gpuwhy.model.pattern import Pattern
from gpuwhy.model.recorded import CHARGED, HELD
from gpuwhy.settings.config import Config
from gpuwhy.signals.identity import ACROSS_NODES

BY_NODE = "instance_finding:gpuwhy_charged_seconds:increase"
BY_PARTY = "instance_workload_party:gpuwhy_charged_seconds:increase"
"""These two are sums of `CHARGED` with fewer series, which keep the dashboard quick."""
_OF_THE_SLOWEST = "gpu_finding:gpuwhy_gpu_finding_lost_seconds:of_the_slowest"
"""Has what each finding costs the slowest rank beyond what it costs the others. Their wait is split by this."""
_BESIDE_A_WAIT = "gpu_finding:gpuwhy_gpu_finding_lost_seconds:beside_a_wait"
_JOB, _OWNER = "job, workload", "job, instance, workload, user"
# A slow rank's siblings may book their wait under any of these. A hang has no slow rank.
_MAY_BE_A_WAIT = "|".join(each for each in WAITS if each is not Cause.HANG)


def charged_to(*parties: Party) -> str:
    """Returns the matcher for the findings of these parties, other than the owner."""
    return f'finding=~"{"|".join(finding for each in parties for finding in FINDINGS_OF[each])}"'


def records(config: Config) -> dict[str, str]:
    losses, interval = Losses(config), f"{config.alerts.interval:g}"
    slow, lone = (losses.recorded(ranks.CULPRIT, f'situation="{each}"') for each in ("slow_rank", "lone_rank"))
    own = losses.findings(IS_A_BOTTLENECK, f'cause!~"{_MAY_BE_A_WAIT}|hang"')
    waits = _apart(losses.findings('cause=~"straggler|collective"', 'pattern=""'))
    slowest, beside = losses.recorded(_OF_THE_SLOWEST), losses.recorded(_BESIDE_A_WAIT)
    # Each rank loses what the slowest loses, whether or not its own node can see that.
    count = f"""count by ({_JOB}) ({losses.recorded(ranks.SHARES, 'part="own"')})"""
    its_own = f"{own} and on ({_JOB}, instance, gpu) {slow}"
    in_all = f"{count} * sum by ({_JOB}) ({its_own}) - sum by ({_JOB}) ({own}) > 0"
    others = f"({in_all}) / sum by ({_JOB}) ({slowest})"
    # Without a slowest rank, a node may still see what its GPUs wait for: a GPU beside them, or its own links.
    same = f"{_JOB}, apart"
    booked = f"sum by ({same}) ({waits}) / sum by ({same}) ({beside})"
    waited = f"{slowest} * on ({_JOB}) group_left () ({others})\n  or {beside} * on ({same}) group_left () ({booked})"
    moved = f"""({losses.findings(f'cause=~"{_MAY_BE_A_WAIT}"')} and on ({_JOB}) {slow})"""
    for_a_lone_rank = relabelled(f"{waits} and on ({_JOB}) {lone}", ("pattern", Pattern.LONE_RANK, "", ""))
    kept = (
        f"{for_a_lone_rank}\n  or {losses.findings()} unless {moved}\n"
        f"  unless ignoring (apart) ({waits} and on ({_JOB}) {lone} or {waits} and on ({same}) {beside})"
    )
    by_finding = f"sum by ({_OWNER}, cause, finding)"
    charged = f"{by_finding} ({with_finding(kept)})\nor " + relabelled(
        f"{by_finding} ({with_finding(waited)})", ("waited", "true", "", "")
    )
    sees_a_wait = losses.findings('cause=~"straggler|interconnect"')
    no_wait = losses.findings(IS_A_BOTTLENECK, 'cause!~"straggler|collective"')
    parties = [("party", party, "finding", "|".join(findings)) for party, findings in FINDINGS_OF.items()]
    by_party = relabelled(losses.recorded(CHARGED), ("party", Party.OWNER, "", ""), *parties)
    held = losses.each_interval("workload_gpu_held_seconds_total", "workload, user")
    return {
        _OF_THE_SLOWEST: f"sum by ({_OWNER}, cause, pattern) ({its_own}) * on ({_JOB}) group_left () {count}\n"
        f"- on ({_JOB}, cause, pattern) group_left () sum by ({_JOB}, cause, pattern) ({own}) > 0",
        _BESIDE_A_WAIT: _apart(
            f"{no_wait} and on ({_JOB}, instance) {sees_a_wait} unless on ({_JOB}) {losses.recorded(ranks.CULPRIT)}"
        ),
        CHARGED: _named(losses, f"({charged}) * {interval}"),
        HELD: _named(losses, f"({held}) * {interval}"),
        BY_NODE: f"sum by (job, instance, cause, finding, waited) ({losses.recorded(CHARGED)})",
        BY_PARTY: f"sum by ({_OWNER}, group, party) ({by_party})",
    }


def _apart(series: str) -> str:
    """Adds `apart`, which tells the nodes apart unless the workload is one job on all of them."""
    return relabelled(series, ("apart", "$1", "instance", "(.*)"), ("apart", "", "workload", ACROSS_NODES))


def _named(losses: Losses, series: str) -> str:
    """Adds `name` and `group` where they are known. The other series are multiplied by a 1 without them."""
    names = f"topk by ({_OWNER}) (1, {losses.series('workload_info')})"
    nameless = f"group by ({_OWNER}) ({losses.findings()} or {losses.series('workload_gpu_held_seconds_total')})"
    return f"{series}\n* on ({_OWNER}) group_left (name, group) ({names} or on ({_OWNER}) {nameless})"
