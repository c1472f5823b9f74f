"""Exports the GPUs' readings under the names, units and labels of dcgm-exporter's default counters.

The counters: https://github.com/NVIDIA/dcgm-exporter/blob/main/etc/default-counters.csv
"""

from collections.abc import Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric

from gpuwhy.model.gpu import Gpu, Gpus
from gpuwhy.model.gpu_health import GpuHealth
from gpuwhy.model.mig import MigInstance
from gpuwhy.model.workload import Workload
from gpuwhy.signals.facts import Facts, GpuFacts
from gpuwhy.signals.mig import mig_signals
from gpuwhy.signals.xid import xid_signals
from gpuwhy.text import printable
from gpuwhy.web.exposition import Families

Values = Mapping[str, float | None]
_PERCENT, _MEGA, _MEBI, _MILLI = 0.01, 1e6, 2**20, 1e-3
# Each field has the size of its unit in gpuwhy's base units, and its help text.
FIELDS = {
    "DEV_SM_CLOCK": (_MEGA, "The SMs' clock, in MHz."),
    "DEV_MEM_CLOCK": (_MEGA, "The VRAM's clock, in MHz."),
    "DEV_MEMORY_TEMP": (1, "The VRAM's temperature, in degrees Celsius."),
    "DEV_GPU_TEMP": (1, "The GPU's temperature, in degrees Celsius."),
    "DEV_POWER_USAGE": (1, "The board's power draw, in W."),
    "DEV_TOTAL_ENERGY_CONSUMPTION": (_MILLI, "The energy used so far, in mJ."),
    "DEV_PCIE_REPLAY_COUNTER": (1, "PCIe packets sent again so far."),
    "DEV_GPU_UTIL": (_PERCENT, "Percentage of the window in which a kernel or a copy was running."),
    "DEV_MEM_COPY_UTIL": (_PERCENT, "Percentage of the window in which VRAM was read or written."),
    "DEV_ENC_UTIL": (_PERCENT, "Percentage of time in which the video encoder worked."),
    "DEV_DEC_UTIL": (_PERCENT, "Percentage of time in which the video decoder worked."),
    "DEV_XID_ERRORS": (1, "The code of the last Xid, or 0."),
    "DEV_FB_FREE": (_MEBI, "Free VRAM, in MiB."),
    "DEV_FB_USED": (_MEBI, "VRAM in use, in MiB."),
    "DEV_FB_RESERVED": (_MEBI, "VRAM that the driver keeps for itself, in MiB."),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": (1, "Memory rows replaced after uncorrected errors."),
    "DEV_CORRECTABLE_REMAPPED_ROWS": (1, "Memory rows replaced after corrected errors."),
    "DEV_ROW_REMAP_FAILURE": (1, "1 if a memory row could not be replaced."),
    "PROF_GR_ENGINE_ACTIVE": (1, "Share of the window in which a kernel was running."),
    "PROF_PIPE_TENSOR_ACTIVE": (1, "Mean share of cycles with tensor cores active."),
    "PROF_DRAM_ACTIVE": (1, "Mean share of VRAM bandwidth in use."),
    "PROF_PCIE_TX_BYTES": (1, "Bytes a second from the GPU over PCIe."),
    "PROF_PCIE_RX_BYTES": (1, "Bytes a second to the GPU over PCIe."),
}
# A shared GPU repeats the fields with these endings for each owner, since autoscalers and cost tools read them by pod.
# It has the other fields only once, since people add those up.
_FOR_EACH_OWNER = ("_UTIL", "_ACTIVE")
_COUNTERS = ("_CONSUMPTION", "_COUNTER", "_ROWS")


def dcgm_text(facts: Facts, hostname: str, with_owners: bool) -> bytes:
    """Returns the body of `/metrics/dcgm`, for NVIDIA GPUs only. `with_owners` adds the labels of pods and jobs."""
    # prometheus-client would add `_total` to a counter's name, so the counters are exported without a type.
    families = {
        name: Metric(f"DCGM_FI_{name}", meaning, "unknown" if name.endswith(_COUNTERS) else "gauge")
        for name, (_, meaning) in FIELDS.items()
    }
    nvidia = facts.window.last_known(Gpus)
    uuids = {gpu.uuid for gpu in nvidia.gpus if gpu.uuid} if nvidia else set()
    for own in (each for each in facts.gpus if each.gpu.uuid in uuids):
        for part, values, workloads in _entities(own, facts):
            owners = _owners(workloads) if with_owners else []
            for name, value in values.items():
                if value is None:
                    continue
                labels = _identity(own.gpu, hostname) | part
                if name == "DEV_XID_ERRORS":
                    labels["err_code"] = str(value)
                unit, _ = FIELDS[name]
                is_by_owner = owners and (len(owners) == 1 or name.endswith(_FOR_EACH_OWNER))
                for owner in owners if is_by_owner else [{}]:
                    shown = {label: printable(text) for label, text in (labels | owner).items()}
                    families[name].add_sample(f"DCGM_FI_{name}", shown, round(value / unit, 6))
    return generate_latest(Families(each for each in families.values() if each.samples))


def _entities(own: GpuFacts, facts: Facts) -> Iterator[tuple[dict[str, str], Values, list[Workload]]]:
    """Yields the extra labels, the values and the workloads of the GPU, or else of each of its MIG instances.

    As in dcgm-exporter, each instance repeats the figures of the whole board.
    """
    gpu, workloads, activity = own.gpu, list(own.work.workloads), own.whole_window
    board = _last_xid(facts, gpu) | (_of_the_board(gpu) if own.is_up else {})
    if not own.is_up:
        yield {}, board, workloads
    elif not gpu.mig_instances:
        yield {}, board | _memory(gpu) | _profile(activity.gpm) | _of_the_whole_gpu(own), workloads
    else:
        for instance, signals in zip(gpu.mig_instances, mig_signals(activity.series), strict=True):
            number = str(instance.gpu_instance)
            values = board | _memory(instance) | _profile(signals.activity_ratio)
            on_it = [each for each in workloads if number in each.mig_info]
            yield {"GPU_I_PROFILE": instance.profile, "GPU_I_ID": number}, values, on_it


def _identity(gpu: Gpu, hostname: str) -> dict[str, str]:
    return {
        "gpu": str(gpu.gpu),
        "UUID": gpu.uuid,
        "pci_bus_id": gpu.pci_bus_id and gpu.pci_bus_id.upper().zfill(len("00000000:00:00.0")),
        "device": f"nvidia{gpu.gpu}",
        "modelName": gpu.model,
        # dcgm-exporter changed this one's spelling after 4.8.2.
        "Hostname": hostname,
        "hostname": hostname,
        "DCGM_FI_DRIVER_VERSION": gpu.product.driver_version if gpu.product else "",
    }


def _owners(workloads: list[Workload]) -> list[dict[str, str]]:
    """Returns the distinct sets of pod and Slurm labels of the workloads."""

    def labels(each: Workload) -> dict[str, str]:
        pod = {"namespace": each.workload_namespace, "pod": each.workload_pod, "container": each.workload_container}
        return (pod if each.workload_pod else {}) | ({"hpc_job": each.hpc_job} if each.hpc_job else {})

    return list({str(found): found for found in map(labels, workloads) if found}.values())


def _last_xid(facts: Facts, gpu: Gpu) -> dict[str, float | None]:
    """Returns the field for the GPU's last Xid. It is 0 if there was none, and None if Xids cannot be watched."""
    codes = xid_signals(facts.window, gpu)
    seen = [(at, each.xid) for each in codes for at in each.last_seen_timestamp_seconds.values()]
    _, last_code = max(seen, default=(0, 0))
    return {"DEV_XID_ERRORS": last_code if codes else None}


def _of_the_board(gpu: Gpu) -> dict[str, float | None]:
    health = gpu.health or GpuHealth()
    return {
        "DEV_SM_CLOCK": gpu.clock_hertz.get("sm"),
        "DEV_MEM_CLOCK": gpu.clock_hertz.get("memory"),
        "DEV_MEMORY_TEMP": gpu.temperature_celsius.get("memory"),
        "DEV_GPU_TEMP": gpu.temperature_celsius.get("core"),
        "DEV_POWER_USAGE": gpu.power_watts,
        "DEV_TOTAL_ENERGY_CONSUMPTION": gpu.energy_joules_total,
        "DEV_PCIE_REPLAY_COUNTER": health.pcie_replays_total,
        "DEV_UNCORRECTABLE_REMAPPED_ROWS": health.remapped_rows.get("uncorrected"),
        "DEV_CORRECTABLE_REMAPPED_ROWS": health.remapped_rows.get("corrected"),
        "DEV_ROW_REMAP_FAILURE": health.memory_repair_failed,
    }


def _memory(part: Gpu | MigInstance) -> dict[str, float | None]:
    return {"DEV_FB_FREE": part.memory_free_bytes, "DEV_FB_USED": part.memory_used_bytes}


def _profile(units: Mapping[str, float]) -> dict[str, float | None]:
    return {
        "PROF_GR_ENGINE_ACTIVE": units.get("graphics"),
        "PROF_PIPE_TENSOR_ACTIVE": units.get("tensor"),
        "PROF_DRAM_ACTIVE": units.get("dram"),
    }


def _of_the_whole_gpu(own: GpuFacts) -> dict[str, float | None]:
    activity = own.whole_window
    # Without GPM the traffic is only a rough estimate.
    pcie = activity.pcie_rates if activity.gpm else {}
    return {
        "DEV_GPU_UTIL": activity.utilization,
        "DEV_MEM_COPY_UTIL": activity.memory,
        "DEV_ENC_UTIL": own.gpu.video_busy_ratio.get("encoder"),
        "DEV_DEC_UTIL": own.gpu.video_busy_ratio.get("decoder"),
        "DEV_FB_RESERVED": own.gpu.memory_reserved_bytes,
        "PROF_PCIE_TX_BYTES": pcie.get("transmit"),
        "PROF_PCIE_RX_BYTES": pcie.get("receive"),
    }
