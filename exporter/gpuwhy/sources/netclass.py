"""Reads the state, speed and MTU of network links from /sys/class/net.

This source is separate from the traffic counters, because reading `speed` can wait seconds for a kernel lock. The files
are described in https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-class-net
"""

import re

from gpuwhy.model.network import Link, Links, LinkType
from gpuwhy.sources.host_reader import HostReader, SourceAbsentError, list_folder
from gpuwhy.sources.interfaces import watched
from gpuwhy.sources.parsing import parse_count

_LINK_LAYERS = {1: "ethernet", 32: "infiniband"}
_IS_UP = {"up": True, "down": False, "lowerlayerdown": False, "notpresent": False, "dormant": False}


def read(reader: HostReader, include: re.Pattern[str] | None) -> Links:
    folder = f"{reader.roots.sysfs}/class/net"
    names = [name for name in list_folder(folder) if name != "bonding_masters"]
    if not names:
        raise SourceAbsentError(f"{folder} lists no interface")
    links = reader.each(watched(reader, names, include), lambda name: _link(reader, name, f"{folder}/{name}"))
    return Links(links=tuple(links.values()))


def _link(reader: HostReader, name: str, folder: str) -> Link:
    hardware_type = reader.count(f"{folder}/type")
    megabits = parse_count(reader.text(f"{folder}/speed") or "")
    # An unknown speed is -1, which some drivers print as an unsigned number.
    speed = megabits * 1e6 / 8 if megabits and megabits not in (2**16 - 1, 2**32 - 1) else None
    return Link(
        device=name,
        type=None if hardware_type is None else LinkType(link_layer=_LINK_LAYERS.get(hardware_type, "other")),
        up=_is_up(reader, folder),
        speed_bytes_per_second=speed,
        mtu_bytes=reader.count(f"{folder}/mtu"),
        bond_members_down=_members_down(reader, folder),
    )


def _members_down(reader: HostReader, folder: str) -> int | None:
    """Counts a bond's members that are down, or returns None if the interface is no bond.

    A bond stays up while any member is. One that watches its members by ARP can give up on one that has a link.
    """
    if (members := reader.text(f"{folder}/bonding/slaves")) is None:
        return None
    folders = (f"{reader.roots.sysfs}/class/net/{name}" for name in members.split())
    return sum(_is_up(reader, it) is False or reader.text(f"{it}/bonding_slave/mii_status") == "down" for it in folders)


def _is_up(reader: HostReader, folder: str) -> bool | None:
    return _IS_UP.get(reader.text(f"{folder}/operstate") or "")
