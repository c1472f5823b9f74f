"""Collects all recording rules, and defines those that the fleet dashboard reads.

They keep few series for each node, and record no loss where no time is lost.
"""

from gpuwhy.generate.alerts import charges, digest, gpu, jobs, losses, paces, ranks
from gpuwhy.generate.alerts.catalogue import all_rules
from gpuwhy.generate.alerts.rule import FAULTS, Queries
from gpuwhy.model.cause import CLOCKS
from gpuwhy.settings.config import Config
from gpuwhy.settings.quantities import format_duration

LOST_BY_GPU = "gpu_cause:gpuwhy_gpu_lost_seconds:rate"
GPUS = "instance:gpuwhy_gpus:count"
BUSY_GPUS = "instance:gpuwhy_gpu_utilization_ratio:sum"
MEASURED_GPUS = "instance:gpuwhy_gpu_utilization_ratio:count"
DRIVERS = "instance_model_driver:gpuwhy_gpus:count"


def records(config: Config) -> dict[str, dict[str, str]]:
    """Returns the recording rules by group. They come first in their group, so its alerts see their new values."""
    return {
        "findings": losses.by_finding(config) | charges.records(config),
        "incidents": losses.records(config),
        "ranks": ranks.records(config),
        "jobs": jobs.records(config),
        "gpu": gpu.records(config),
        "digest": digest.records(config, [rule for rule in all_rules(config) if not rule.is_sent]),
        "fleet": _fleet(config),
        "paces": paces.records(config),
    }


def _fleet(config: Config) -> dict[str, str]:
    """Records the fleet's lost time, load, drivers and faults.

    Labels such as `pod` are dropped first, since they change when the exporter restarts and the old series linger.
    """
    query, same = Queries(config), "job, instance, gpu, uuid"
    counters = query.series("gpu_lost_seconds_total", 'cause!="none"')
    # The range is kept short, so that the rule stays cheap on a large fleet.
    rate = f"rate({counters}[{format_duration(min(config.alerts.average_over, 120))}])"
    recent_xid = query.series("gpu_xid_last_seen_timestamp_seconds", 'xid_class=~"hardware|degraded|unknown"')
    faults = {
        "down": f"{query.series('gpu_up')} == 0",
        "Xid": f"time() - {recent_xid} < {config.thresholds.xid_memory:.12g}",
        "uncorrected memory errors": f"{query.series('gpu_ecc_uncorrected_errors')} > 0",
        "needs a reset or repair": " or ".join(
            (
                query.series("gpu_recovery_action_info", 'action!="none"'),
                f"{query.series('gpu_memory_repair_pending')} == 1",
                f"{query.series('gpu_memory_repair_failed')} == 1",
            )
        ),
        "NVLinks lost": f"{query.series('gpu_nvlinks_lost')} > 0",
        "fabric not ready": query.series("gpu_fabric_info", 'state!="ready"'),
        "slowed by heat, power or its clock": query.series("gpu_verdict_info", f'cause=~"{"|".join(CLOCKS)}"'),
        "PCIe degraded": f"{query.series('gpu_pcie_degraded')} == 1",
    }
    busy = f"max by ({same}) ({query.series('gpu_utilization_ratio')})"
    models = f"group by ({same}, model, driver_version) ({query.series('gpu_info')})"
    return {
        # A rate is extrapolated beyond its samples, which can carry it past 1.
        LOST_BY_GPU: f"clamp_max(max by ({same}, cause) ({rate} > 0), 1)",
        GPUS: f"count by (job, instance) (group by ({same}) ({query.series('gpu_up')}))",
        BUSY_GPUS: f"sum by (job, instance) ({busy})",
        MEASURED_GPUS: f"count by (job, instance) ({busy})",
        DRIVERS: f"count by (job, instance, model, driver_version) ({models})",
        FAULTS: "\nor ".join(
            f'label_replace(group by (job, instance, gpu) ({condition}), "fault", "{fault}", "", "")'
            for fault, condition in faults.items()
        ),
    }
