"""Threads that wait on a TCP connection."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Holdup, when_threads_are
from gpuwhy.diagnosis.evidence import Doing, Evidence, FullLink, TcpTraffic
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.model.cause import Cause, Pattern
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.series import share


@when_threads_are(Doing.ON_TCP)
def waits_on_tcp(facts: GpuFacts, holdup: Holdup) -> Finding:
    rates = holdup.job.readings.rates(lambda job: dict(job.network))
    # Loss on the way in raises only the sender's retransmissions. Here it shows as segments out of order.
    out_of_order = share(rates.get("out_of_order"), rates.get("received")) or 0
    repeated = share(rates.get("retransmitted"), rates.get("sent")) or 0
    evidence: tuple[Evidence, ...] = (holdup.evidence,)
    if "received_bytes" in rates:
        evidence += (TcpTraffic(rates["received_bytes"], out_of_order, repeated),)
    links = [FullLink(each.device, max(each.utilization_ratio.values(), default=0)) for each in facts.host.interfaces]
    if (fullest := max(links, key=lambda link: link.share, default=None)) and fullest.share >= figures.NEARLY_ALL:
        return Finding(Cause.NETWORK, (*evidence, fullest))
    is_lossy = max(out_of_order, repeated) >= figures.LOSSY
    return Finding(Cause.NETWORK, evidence, pattern=Pattern.PACKET_LOSS if is_lossy else None)
