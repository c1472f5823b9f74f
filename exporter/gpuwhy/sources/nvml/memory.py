from typing import Any

import pynvml

from gpuwhy.sources.nvml.calls import Calls


def read_memory(call: Calls, handle: Any) -> dict[str, int]:
    """`total`, `free`, `used` and, from driver 510 on, `reserved`."""
    query = pynvml.nvmlDeviceGetMemoryInfo
    memory = call(query, handle, pynvml.nvmlMemory_v2) or call(query, handle)
    parts = {name: getattr(memory, name, None) for name in ("total", "free", "used", "reserved")}
    total = call.plausible("memory size", parts["total"], 2**50)
    return {name: int(size) for name, size in call.checked("memory", parts, total).items()} if total else {}
