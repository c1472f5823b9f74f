"""Reads a GPU's health: memory repairs, the recovery action that the driver asks for, links and the fabric.

The calls are described in https://docs.nvidia.com/deploy/nvml-api/group__nvmlDeviceQueries.html
"""

import ctypes
from typing import Any

import pynvml

from gpuwhy.model.gpu_health import GpuHealth
from gpuwhy.model.metric import known
from gpuwhy.sources.nvml.calls import Calls
from gpuwhy.sources.nvml.nvlink import Nvlinks

_FIELDS = {
    "corrected pages": pynvml.NVML_FI_DEV_RETIRED_SBE,
    "uncorrected pages": pynvml.NVML_FI_DEV_RETIRED_DBE,
    "pending pages": pynvml.NVML_FI_DEV_RETIRED_PENDING,
    "PCIe replays": pynvml.NVML_FI_DEV_PCIE_REPLAY_COUNTER,
    "recovery action": pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
}
_ACTIONS = dict(
    enumerate(
        ("none", "reset_gpu", "reboot", "drain_p2p", "drain_and_reset", "recover_imex", "reset_bus", "reboot_system")
    )
)
_FABRIC_STATES = {1: "not_started", 2: "starting"}
_FABRIC_COMPLETED = 3
_FABRIC_SUMMARIES = {2: "failed", 3: "degraded"}


def read_health(call: Calls, handle: Any, nvlinks: Nvlinks, with_link_errors: bool) -> GpuHealth:
    fields = call.scoped_fields(handle, [*((each, 0) for each in _FIELDS.values()), *nvlinks.state_fields()])
    values = {name: call.plausible(name, fields.get((field, 0)), 2**32 - 2) for name, field in _FIELDS.items()}
    rows = call(pynvml.nvmlDeviceGetRemappedRows, handle) or (None,) * 4
    corrected, uncorrected, pending, failed = (call.plausible("remapped rows", each, 2**20) for each in rows)
    if pending is None:  # GPUs before Ampere retire pages instead of remapping rows.
        pending = values["pending pages"]
    action, fabric = values["recovery action"], _fabric_state(call, handle)
    return GpuHealth(
        remapped_rows=known(corrected=corrected, uncorrected=uncorrected),
        retired_pages=known(corrected=values["corrected pages"], uncorrected=values["uncorrected pages"]),
        memory_repair_pending=None if pending is None else bool(pending),
        memory_repair_failed=None if failed is None else bool(failed),
        recovery_action_info={} if action is None else {_ACTIONS.get(action, "other"): 1},
        fabric_info={fabric: 1} if fabric else {},
        nvlinks=nvlinks.states(fields),
        nvlink_errors_total=nvlinks.errors(with_link_errors),
        pcie_replays_total=values["PCIe replays"],
    )


def _fabric_state(call: Calls, handle: Any) -> str | None:
    """Returns the GPU's state in the NVSwitch fabric, or None if it has none. The newest query is tried first."""
    for query, info in (
        (pynvml.nvmlDeviceGetGpuFabricInfoV, pynvml.c_nvmlGpuFabricInfo_v3_t()),
        (pynvml.nvmlDeviceGetGpuFabricInfoV, pynvml.c_nvmlGpuFabricInfo_v2_t()),
        (pynvml.nvmlDeviceGetGpuFabricInfo, pynvml.c_nvmlGpuFabricInfo_t()),
    ):
        if call(query, handle, ctypes.byref(info)) is None:
            continue
        if info.state != _FABRIC_COMPLETED:
            return _FABRIC_STATES.get(info.state)
        if info.status != pynvml.NVML_SUCCESS:
            return "failed"
        # The lowest two bits of the health mask say whether bandwidth is degraded: 1 is true and 2 is false.
        has_degraded_bandwidth = getattr(info, "healthMask", 0) & 3 == 1
        return _FABRIC_SUMMARIES.get(
            getattr(info, "healthSummary", 0), "degraded" if has_degraded_bandwidth else "ready"
        )
    return None
