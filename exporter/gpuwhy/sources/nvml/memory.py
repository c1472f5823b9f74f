from typing import Any

import pynvml

from gpuwhy.sources.nvml.calls import Calls


def read_memory(call: Calls, handle: Any) -> dict[str, int]:
    """`total`, `free`, `used` and, from driver 510 on, `reserved`."""
    query = pynvml.nvmlDeviceGetMemoryInfo
    memory = call(query, handle, pynvml.nvmlMemory_v2) or call(query, handle)
    if memory is None or not call.plausible("memory size", memory.total, 2**50):
        return {}
    parts = {name: getattr(memory, name, None) for name in ("total", "free", "used", "reserved")}
    checked = {name: call.plausible(f"{name} memory", size, memory.total) for name, size in parts.items()}
    return {name: size for name, size in checked.items() if size is not None}
