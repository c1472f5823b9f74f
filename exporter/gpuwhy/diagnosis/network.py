"""Threads that wait on a TCP connection."""

from gpuwhy.diagnosis.scene import Scene
from gpuwhy.model.cause import Cause
from gpuwhy.model.verdict import Finding
from gpuwhy.signals.network import interface_signals
from gpuwhy.signals.series import share
from gpuwhy.text import percent, size

_LOSSY = 0.01
_LINK_FULL = 0.8


def waiting(scene: Scene, socket_share: float) -> Finding:
    rates = scene.job.readings.rates(lambda job: dict(job.network))
    # Loss on the way in raises only the sender's retransmissions. Here it shows as segments out of order.
    out_of_order = share(rates.get("out_of_order"), rates.get("received")) or 0
    repeated = share(rates.get("retransmitted"), rates.get("sent")) or 0
    links = {each.device: max(each.utilization_ratio.values(), default=0) for each in interface_signals(scene.window)}
    fullest = max(links, key=links.__getitem__, default=None)
    evidence = [scene.spends("waiting on TCP", socket_share)]
    if "received_bytes" in rates:
        evidence.append(
            f"its network namespace receives {size(rates['received_bytes'])}/s, with {percent(out_of_order)} of the"
            f" segments out of order, and sends {percent(repeated)} again"
        )
    if fullest and links[fullest] >= _LINK_FULL:
        evidence.append(f"{fullest} runs at {percent(links[fullest])} of its speed")
        title, action = "network, a full link", "cache the data set on local NVMe, or use a faster link"
    elif max(out_of_order, repeated) >= _LOSSY:
        title, action = "network, losing packets", "find the peer with `ss -tip` and the lossy hop with `mtr`"
    else:
        title = "network, a slow peer or a narrow path"
        action = "fetch more in parallel, or cache the data set on local NVMe; iperf3 tells the path from the peer"
    return Finding(cause=Cause.NETWORK, title=title, evidence=tuple(evidence), action=action)
