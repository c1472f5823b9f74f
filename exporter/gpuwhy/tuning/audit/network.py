"""Checks the links' speeds, their MTU and the TCP buffers.

`tcp_rmem` and `tcp_wmem` are described in https://docs.kernel.org/networking/ip-sysctl.html.
"""

import shlex
from collections.abc import Iterator

from gpuwhy.model import caveats
from gpuwhy.model.network import Link, Links
from gpuwhy.model.rdma import Ports
from gpuwhy.sources.parsing import parse_count
from gpuwhy.sources.rdma.port import ACTIVE
from gpuwhy.text import size
from gpuwhy.tuning.audit.machine import Machine
from gpuwhy.tuning.check import Check, bits, passed, unknown, warning

# A link counts as fast from 10 Gb/s. The value is in bytes per second.
_FAST = 10e9 / 8
# TCP buffers are judged for this round trip in seconds, that of a file server or an object store in the same region.
_ROUND_TRIP = 0.002
_NO_SPEED = "no link says how fast it is, as is usual in a virtual machine"


def checks(machine: Machine) -> Iterator[Check]:
    yield from (_speeds(machine), _mtu(machine), _buffers(machine))


def _links(machine: Machine) -> list[Link]:
    links = machine.window.latest(Links)
    return [link for link in links.links if link.up and link.speed_bytes_per_second] if links else []


def fast_links(machine: Machine) -> list[Link]:
    return [link for link in _links(machine) if (link.speed_bytes_per_second or 0) >= _FAST]


def _fastest(machine: Machine) -> float:
    return max((link.speed_bytes_per_second or 0 for link in _links(machine)), default=0)


def _speeds(machine: Machine) -> Check:
    """Warns if an RDMA port is slower than another of the same model and type, or if no link is fast."""
    name, reading = "link speeds", machine.window.latest(Ports)
    rates: dict[str, dict[str, float]] = {}
    for port in reading.ports if reading else ():
        if port.state == ACTIVE and port.speed_bytes_per_second:
            # Only adapters of the same model are expected to run at the same speed.
            model = machine.reader.text(f"{machine.reader.roots.sysfs}/class/infiniband/{port.device}/board_id")
            rates.setdefault(f"{model} {port.type}", {})[port.device] = port.speed_bytes_per_second
    for alike in rates.values():
        slowest = min(alike, key=alike.__getitem__)
        if alike[slowest] < max(alike.values()):
            detail = f"{slowest} runs at {bits(alike[slowest])}, and a twin at {bits(max(alike.values()))}"
            return warning(name, detail, f"check its cable and switch port: ibstat {shlex.quote(slowest)}")
    fastest = max([_fastest(machine), *(rate for alike in rates.values() for rate in alike.values())])
    if not fastest:
        return unknown(name, _NO_SPEED)
    if fastest < _FAST:
        fix = "keep the data on local NVMe; `ethtool DEVICE` shows whether the link could do more"
        return warning(name, f"the fastest link has {bits(fastest)}", fix)
    return passed(name, f"up to {bits(fastest)}")


def _mtu(machine: Machine) -> Check:
    wanted = machine.config.thresholds.mtu
    ethernet = [link for link in fast_links(machine) if link.type and link.type.link_layer == "ethernet"]
    if small := [link for link in ethernet if (link.mtu_bytes or wanted) < wanted]:
        commands = "; ".join(f"ip link set {shlex.quote(link.device)} mtu {wanted:.0f}" for link in small)
        detail = ", ".join(f"{link.device} has {link.mtu_bytes}" for link in small)
        return warning("MTU", detail, f"{caveats.LINK_RESET}; on the switches first, then on every host: {commands}")
    if not _links(machine):
        return unknown("MTU", _NO_SPEED)
    return passed(
        "MTU", "jumbo frames on all fast Ethernet" if ethernet else "no fast Ethernet link needs jumbo frames"
    )


def _buffers(machine: Machine) -> Check:
    """Warns if the largest TCP buffers are too small for one stream to fill the fastest link."""
    name, folder = "TCP buffers", f"{machine.reader.roots.procfs}/sys/net/ipv4"
    settings = {key: (machine.reader.text(f"{folder}/{key}") or "").split() for key in ("tcp_rmem", "tcp_wmem")}
    # Each setting holds three sizes: the least, the default and the largest.
    tops = [parse_count(words[-1]) or 0 for words in settings.values() if len(words) == 3]
    if len(tops) < len(settings):
        return unknown(name, f"{folder} cannot be read")
    if not (fastest := _fastest(machine)):
        return unknown(name, _NO_SPEED)
    # The kernel keeps about half of a buffer for itself.
    needed = 2 * fastest * _ROUND_TRIP
    detail = (
        f"up to {size(min(tops))}; one stream at {bits(fastest)} over {_ROUND_TRIP * 1000:g} ms needs {size(needed)}"
    )
    if min(tops) >= needed:
        return passed(name, detail)
    next_power_of_two = 1 << int(needed).bit_length()
    top = max(next_power_of_two, *tops)
    values = " ".join(
        f"net.ipv4.{key}={shlex.quote(f'{low} {usual} {top}')}" for key, (low, usual, _) in settings.items()
    )
    return warning(name, detail, f"sysctl -w {values}")
