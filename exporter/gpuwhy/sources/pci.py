"""/sys/bus/pci, to tell a machine without GPUs from one whose driver is missing."""

from gpuwhy.sources.probe import Probe, list_folder

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def has_nvidia_gpu(probe: Probe) -> bool:
    folder = f"{probe.roots.sysfs}/bus/pci/devices"
    return any(
        probe.text(f"{folder}/{address}/vendor") == _NVIDIA
        and (probe.text(f"{folder}/{address}/class") or "").startswith(_DISPLAY_CLASS)
        for address in list_folder(folder)
    )
