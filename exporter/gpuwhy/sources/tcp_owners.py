"""Tells which user has a TCP socket of this network namespace."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from gpuwhy.sources.sockets import sockets

Endpoint = tuple[IPv4Address | IPv6Address, int]


def listeners_on(port: int) -> set[int]:
    return {each.uid for each in sockets("/proc", port) if each.listens}


def owner_of(source: Endpoint, destination: Endpoint) -> int | None:
    """Returns the uid of the user who holds the `source` end of a connection, or None if nobody here does."""
    _, source_port = source
    for each in sockets("/proc", source_port):
        ends = endpoint(each.address.packed, each.port), endpoint(each.peer_address.packed, each.peer_port)
        # A socket that its process has closed has no inode, and is listed as root's.
        if ends == (source, destination) and each.inode != "0":
            return each.uid
    return None


def endpoint(host: str | bytes, port: int) -> Endpoint:
    """An IPv6 socket can carry an IPv4 connection, whose other end writes the same address in the IPv4 form."""
    address = ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address, port
