"""Kernel objects of the tests' own, removed again whatever happens. All of it needs root."""

import contextlib
import ctypes
import itertools
import os
import subprocess

from tests.support.tools import find

_NEW_NETWORK_AND_MOUNTS = 0x40020000
_pairs = itertools.count()


def run(program, *arguments):
    command = [find(program) or program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if result.returncode:
        raise OSError(f"{' '.join(command)}: {result.stderr.strip()}")
    return result.stdout.strip()


def leave_the_machines_network():
    """Whatever this process connects or mounts from now on ends with it. It must not have started a thread."""
    if ctypes.CDLL(None).unshare(_NEW_NETWORK_AND_MOUNTS):
        raise SystemExit("this needs root, for namespaces of its own")
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")


@contextlib.contextmanager
def loop_device(image, mebibytes):
    with image.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, mebibytes * 2**20)
    device = run("losetup", "--find", "--show", "--direct-io=on", image)
    try:
        yield device
    finally:
        run("losetup", "--detach", device)
        image.unlink()


@contextlib.contextmanager
def linked_namespaces(mtu=1500):
    """Two network namespaces, at 10.99.0.1 and 10.99.0.2 on `link0`, with no way out of the machine."""
    number = next(_pairs)
    names = [f"gpuwhy-{os.getpid()}-{number}-{side}" for side in ("client", "server")]
    with contextlib.ExitStack() as stack:
        for name in names:
            run("ip", "netns", "add", name)
            stack.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", names[0], "link", "add", "link0", "type", "veth", "peer", "name", "link0", "netns", names[1])
        for host, name in enumerate(names, 1):
            run("ip", "-n", name, "address", "add", f"10.99.0.{host}/24", "dev", "link0")
            # One packet per segment, so that a dropped packet is one lost segment.
            run("ip", "-n", name, "link", "set", "link0", "gso_max_segs", "1", "mtu", mtu, "up")
        yield names


def inside(namespace):
    return (find("ip"), "netns", "exec", namespace)


def drop_packets(namespace, per_thousand, which="ip protocol tcp"):
    rule = f"{which} numgen random mod 1000 < {per_thousand} drop"
    table = f"table ip lossy {{ chain in {{ type filter hook prerouting priority 0; {rule}; }}; }}"
    run(*inside(namespace), find("nft"), table)
