"""Recording rules. They keep few series for each node, and none for time that is not lost."""

from gpuwhy.config import Config
from gpuwhy.generate.alerts import bottleneck
from gpuwhy.generate.alerts.rule import SAME_GPU, Queries

LOST_BY_GPU = "gpu_cause:gpuwhy_gpu_lost_seconds:rate"
LOST_BY_NODE = "instance_cause:gpuwhy_gpu_lost_seconds:rate"
LOST_BY_WORKLOAD = "instance_workload_cause:gpuwhy_gpu_lost_seconds:rate"
GPUS = "instance:gpuwhy_gpus:count"
BUSY_GPUS = "instance:gpuwhy_gpu_utilization_ratio:sum"
MEASURED_GPUS = "instance:gpuwhy_gpu_utilization_ratio:count"
DRIVERS = "instance_model_driver:gpuwhy_gpus:count"
FAULTS = "gpu_fault:gpuwhy_gpu_faults:count"


def records(config: Config) -> dict[str, dict[str, str]]:
    """By group. They come first in it, so that its alerts see the same moment."""
    return {"bottleneck": bottleneck.records(config), "fleet": _fleet(config)}


def _fleet(config: Config) -> dict[str, str]:
    """Labels such as `pod` are dropped first: they change when the exporter restarts, and old series linger."""
    query, gpu = Queries(config), "job, instance, gpu, uuid"
    rate = query.lost_time('cause!="none"')
    shares = f"max by ({gpu}, workload) ({query.series('gpu_share_ratio')})"
    lost = query.recorded(LOST_BY_GPU)
    # A GPU can have several causes and several workloads, and PromQL joins only many to one.
    main_cause = f"topk by ({gpu}) (1, {lost}) * 0"
    lost_on_gpu = f"sum by ({gpu}) ({lost}) + {SAME_GPU} group_left (cause) ({main_cause})"
    recent_xid = query.series("gpu_xid_last_seen_timestamp_seconds", 'xid_class=~"hardware|degraded"')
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
        "PCIe degraded": f"{query.series('gpu_pcie_degraded')} == 1",
    }
    busy = f"max by ({gpu}) ({query.series('gpu_utilization_ratio')})"
    models = f"group by ({gpu}, model, driver_version) ({query.series('gpu_info')})"
    return {
        # A rate is extrapolated beyond its samples, which can carry it past 1.
        LOST_BY_GPU: f"clamp_max(max by ({gpu}, cause) ({rate} > 0), 1)",
        LOST_BY_NODE: f"sum by (job, instance, cause) ({lost})",
        LOST_BY_WORKLOAD: f"sum by (job, instance, workload, cause) (\n  {shares}\n"
        f"  * {SAME_GPU} group_left (cause) ({lost_on_gpu})\n)",
        GPUS: f"count by (job, instance) (group by ({gpu}) ({query.series('gpu_up')}))",
        BUSY_GPUS: f"sum by (job, instance) ({busy})",
        MEASURED_GPUS: f"count by (job, instance) ({busy})",
        DRIVERS: f"count by (job, instance, model, driver_version) ({models})",
        FAULTS: "\nor ".join(
            f'label_replace(group by (job, instance, gpu) ({condition}), "fault", "{fault}", "", "")'
            for fault, condition in faults.items()
        ),
    }
