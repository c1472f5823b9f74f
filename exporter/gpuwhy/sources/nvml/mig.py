"""Reads the Multi-Instance GPU (MIG) instances of one GPU: https://docs.nvidia.com/deploy/nvml-api/"""

from typing import Any

import pynvml

from gpuwhy.model.mig import MigInstance
from gpuwhy.sources.activity import Integral
from gpuwhy.sources.nvml.calls import Calls, as_text
from gpuwhy.sources.nvml.gpm import Gpm
from gpuwhy.sources.nvml.memory import read_memory
from gpuwhy.sources.nvml.processes import Processes, read_processes


class Mig:
    """Holds what the last `refresh` found of a GPU's instances.

    Instances can be rebuilt at any time, and the driver reuses their ids and handles. An instance's activity is
    therefore kept under its id together with its UUID.
    """

    def __init__(self, call: Calls, parent: Any) -> None:
        self._call, self._parent = call, parent
        self._activity: dict[tuple[int, str], tuple[Gpm, Integral]] = {}
        self.is_enabled = False
        self.instances: tuple[MigInstance, ...] = ()
        self.uuids: tuple[str, ...] = ()
        self.processes: Processes | None = None
        """Holds the processes of all instances, which the parent GPU lists only to a privileged caller."""

    def refresh(self) -> None:
        call = self._call
        current_mode, *_ = call(pynvml.nvmlDeviceGetMigMode, self._parent) or (0,)
        self.is_enabled = current_mode == pynvml.NVML_DEVICE_MIG_ENABLE
        slots = call(pynvml.nvmlDeviceGetMaxMigDeviceCount, self._parent) if self.is_enabled else 0
        handles: dict[int, list[Any]] = {}
        for slot in range(call.plausible("MIG devices", slots, 256) or 0):
            handle = call(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, self._parent, slot)
            if handle is not None and (number := call(pynvml.nvmlDeviceGetGpuInstanceId, handle)) is not None:
                handles.setdefault(number, []).append(handle)
        self.processes, self.uuids = None, ()
        earlier, self._activity = self._activity, {}
        try:
            self.instances = tuple(self._instance(number, each, earlier) for number, each in handles.items())
        finally:
            for gpm, _ in earlier.values():
                gpm.close()

    def close(self) -> None:
        while self._activity:
            _, (gpm, _) = self._activity.popitem()
            gpm.close()

    def _instance(
        self, number: int, handles: list[Any], earlier: dict[tuple[int, str], tuple[Gpm, Integral]]
    ) -> MigInstance:
        """Reads one GPU instance, given the handles of its compute instances.

        It moves the instance's entry out of `earlier`, so that what is left there belongs to instances that are gone.
        """
        call = self._call
        uuids = [as_text(call(pynvml.nvmlDeviceGetUUID, handle)) for handle in handles]
        self.uuids += tuple(filter(None, uuids))
        listings = [each for handle in handles if (each := read_processes(call, handle)) is not None]
        processes = {pid: memory for each in listings for pid, memory in each.items()}
        if listings:
            self.processes = (self.processes or {}) | processes

        key = (number, uuids[0])
        self._activity[key] = earlier.pop(key) if key in earlier else (Gpm(call, self._parent, number), Integral())
        gpm, activity = self._activity[key]
        shares, _ = gpm.read()
        activity.add(shares)
        memory = read_memory(call, handles[0])
        attributes = [call(pynvml.nvmlDeviceGetAttributes_v2, handle) for handle in handles]
        # In a name such as "NVIDIA H100 80GB HBM3 MIG 1c.3g.40gb", `1c` describes the compute instance, and `3g.40gb`
        # is the GPU instance's profile.
        name = as_text(call(pynvml.nvmlDeviceGetName, handles[0])).partition("MIG ")[2]
        return MigInstance(
            gpu_instance=number,
            profile=name.partition("c.")[2] or name,
            pids=tuple(processes),
            multiprocessors=sum(each.multiprocessorCount for each in attributes if each) or None,
            processes=len(processes) if listings else None,
            memory_size_bytes=memory.get("total"),
            memory_free_bytes=memory.get("free"),
            memory_used_bytes=memory.get("used"),
            active_seconds_total=activity.totals,
            observed_seconds_total=activity.observed,
        )
