"""Finds the AMD GPUs in /sys/class/drm and on the PCI bus, and reads each in isolation.

The driver is described in https://docs.kernel.org/gpu/amdgpu/index.html
"""

import re
from dataclasses import replace

from gpuwhy.model.driver import EXPLANATIONS, Missing
from gpuwhy.model.gpu import AmdGpus, Gpu
from gpuwhy.sources import pci
from gpuwhy.sources.amdgpu.card import Card
from gpuwhy.sources.amdgpu.kfd import processes_by_address
from gpuwhy.sources.host_reader import HostReader, SourceAbsentError, list_folder
from gpuwhy.sources.known_gpus import KnownGpus

# The MI300 and newer GPUs have this PCI class instead of that of a display controller.
_ACCELERATOR_CLASS = "0x1200"
# A card with less VRAM is taken for integrated graphics, and left out.
_LEAST_DISCRETE_VRAM = 4 * 2**30


class Cards:
    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}
        self._cards: dict[str, Card] = {}
        self._known_gpus = KnownGpus()
        self._has_searched_the_bus = False

    def read(self, reader: HostReader) -> AmdGpus:
        folders = _card_folders(reader)
        self._assign_indexes(reader, folders)
        if not self._indexes:
            raise SourceAbsentError("no AMD GPU")

        def read_one(address: str) -> Gpu:
            if address not in folders:
                raise OSError("the amdgpu driver does not list it")
            if address not in self._cards:
                self._cards[address] = Card(reader, self._indexes[address], address, folders[address])
            return self._cards[address].read()

        gpus, hides_processes = [], None
        try:
            processes = processes_by_address(reader) or {}
        except PermissionError:
            processes, hides_processes = {}, True
            reader.report("KFD", EXPLANATIONS[Missing.RENDER_NODES])
        for address, answer in reader.isolation(self._indexes, read_one).items():
            if isinstance(answer, Exception):
                reader.withdraw(folders.get(address, address))
                reader.report(f"GPU {self._indexes[address]} is down", answer)
                gpus.append(Gpu(gpu=self._indexes[address], uuid=""))
                # A card that blocks is kept, since replacing it at each poll would leave a sampling thread behind.
                if not isinstance(answer, TimeoutError) and address in self._cards:
                    self._cards.pop(address).close()
            elif (memory := processes.get(f"{address[:-1]}0")) is None:  # KFD lists each GPU as PCI function 0.
                gpus.append(answer)
            else:
                gpus.append(replace(answer, processes=len(memory), pids=tuple(memory), process_memory_bytes=memory))
        return AmdGpus(gpus=self._known_gpus.complete(reader, tuple(gpus)), hides_processes=hides_processes)

    def close(self) -> None:
        for card in list(self._cards.values()):
            card.close()

    def _assign_indexes(self, reader: HostReader, folders: dict[str, str]) -> None:
        """Gives each new GPU an index, in PCI order and after any NVIDIA GPUs. An index is never reused."""
        addresses = set(folders)
        if not self._has_searched_the_bus:
            self._has_searched_the_bus = True
            addresses.update(_failed_to_start(reader, folders))
        if new := sorted(addresses - self._indexes.keys()):
            first = max(self._indexes.values(), default=len(pci.nvidia_gpus(reader)) - 1) + 1
            self._indexes |= {address: index for index, address in enumerate(new, first)}


def _failed_to_start(reader: HostReader, folders: dict[str, str]) -> list[str]:
    """Returns the PCI addresses at which a GPU is expected, so that one that failed to start shows as down.

    These are the accelerators, and the devices of the same model as a working card. A device that another driver holds
    belongs to a virtual machine, and is left out.
    """
    working = {reader.text(f"{folder}/device") for folder in folders.values()} - {None}
    accelerators = pci.devices(reader, pci.AMD, (_ACCELERATOR_CLASS,))
    same_model = [
        address
        for address in pci.devices(reader, pci.AMD, ("0x03",))
        if reader.text(f"{pci.device_folder(reader, address)}/device") in working
    ]
    return [address for address in accelerators + same_model if pci.driver_of(reader, address) in ("", "amdgpu")]


def _card_folders(reader: HostReader) -> dict[str, str]:
    """Returns the sysfs folder of each AMD GPU by its PCI address. Integrated graphics are left out."""
    base, folders = f"{reader.roots.sysfs}/class/drm", {}
    for name in list_folder(base):
        folder = f"{base}/{name}/device"
        if not re.fullmatch(r"card\d+", name) or reader.text(f"{folder}/vendor") != pci.AMD:
            continue
        address = re.search(r"^PCI_SLOT_NAME=([0-9a-f:.]{12,16})$", reader.text(f"{folder}/uevent") or "", re.MULTILINE)
        is_instinct = (reader.text(f"{folder}/class") or "").startswith(_ACCELERATOR_CLASS)
        if address and (is_instinct or (reader.count(f"{folder}/mem_info_vram_total") or 0) >= _LEAST_DISCRETE_VRAM):
            folders[address[1]] = folder
    return folders
