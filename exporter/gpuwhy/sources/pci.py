"""/sys/bus/pci, which knows of GPUs that no driver lists."""

import os

from gpuwhy.sources.parsing import parse_count
from gpuwhy.sources.probe import Probe, link_target, list_folder, read_text

NVIDIA, AMD = "0x10de", "0x1002"


def device_folder(probe: Probe, address: str) -> str:
    return f"{probe.roots.sysfs}/bus/pci/devices/{address}"


def devices(probe: Probe, vendor: str, classes: tuple[str, ...]) -> list[str]:
    return [
        address
        for address in list_folder(device_folder(probe, ""))
        if probe.text(f"{device_folder(probe, address)}/vendor") == vendor
        and (probe.text(f"{device_folder(probe, address)}/class") or "").startswith(classes)
    ]


def nvidia_gpus(probe: Probe) -> list[str]:
    return devices(probe, NVIDIA, ("0x03",))


def driver_of(probe: Probe, address: str) -> str:
    return os.path.basename(link_target(f"{device_folder(probe, address)}/driver"))


def has_left_the_bus(probe: Probe, address: str) -> bool:
    """The kernel still lists such a device, but its configuration reads as all ones."""
    try:
        return read_text(f"{device_folder(probe, address)}/config", limit=4) == "\udcff" * 4
    except OSError:
        return False


def numa_node(probe: Probe, address: str) -> int | None:
    """None where the firmware does not say, which sysfs shows as -1."""
    return parse_count(probe.text(f"{device_folder(probe, address)}/numa_node") or "") if address else None
