"""Lists the files in which each RDMA driver keeps its counters, grouped by what they mean.

A port is read by whichever of these files it has, because a device's name does not tell its driver. The counters are
described in https://www.kernel.org/doc/Documentation/ABI/stable/sysfs-class-infiniband
"""


def _hardware(*names: str) -> tuple[str, ...]:
    """Returns the paths of driver-specific counters. Each argument holds one or more names, separated by spaces."""
    return tuple(f"hw_counters/{name}" for each in names for name in each.split())


# The standard data counters count words of this size, whatever the number of lanes.
WORD_BYTES = 4
WORDS = {"receive": "counters/port_rcv_data", "transmit": "counters/port_xmit_data"}
PACKETS = {"receive": "counters/port_rcv_packets", "transmit": "counters/port_xmit_packets"}
# These stand in where the standard counters are missing. In order, they are EFA's and Broadcom's, Intel's, AMD's
# and Soft-RoCE's, which counts no bytes.
OWN_BYTES = {
    "receive": _hardware("rx_bytes", "ip4InOctets ip6InOctets", "rx_rdma_ucast_bytes"),
    "transmit": _hardware("tx_bytes", "ip4OutOctets ip6OutOctets", "tx_rdma_ucast_bytes"),
}
OWN_PACKETS = {
    "receive": _hardware("rx_pkts", "ip4InPkts ip6InPkts", "rx_rdma_ucast_pkts", "rcvd_pkts"),
    "transmit": _hardware("tx_pkts", "ip4OutPkts ip6OutPkts", "tx_rdma_ucast_pkts", "sent_pkts"),
}
LOSS = (
    "counters/port_rcv_errors",
    "counters/port_xmit_discards",
    *_hardware(
        "packet_seq_err implied_nak_seq_err local_ack_timeout_err roce_adp_retrans",  # mlx5
        "duplicate_request rx_icrc_encapsulated",  # mlx5
        "oos_drop_count dup_req rx_roce_discards seq_err_naks_rcvd to_retransmits",  # Broadcom
        "rx_drops retrans_pkts retrans_timeout_events",  # EFA
        "ip4InDiscards ip6InDiscards tcpRetransSegs RetransSegs",  # Intel
        "tx_rdma_retx_pkts tx_rdma_ack_timeout req_rx_pkt_seq_err resp_rx_outouf_seq",  # AMD
        "completer_retry_err out_of_seq_request",  # Soft-RoCE
    ),
)
# This means loss only on Ethernet. On InfiniBand, adaptive routing reorders packets without losing any.
ETHERNET_LOSS = _hardware("out_of_sequence")
CONGESTION = _hardware(
    "np_ecn_marked_roce_packets np_cnp_sent rp_cnp_handled",  # mlx5
    "rx_ecn_marked_pkts tx_cnp_pkts rx_cnp_pkts",  # Broadcom
    "RxECNMrkd cnpSent cnpHandled",  # Intel
    "rx_rdma_ecn_pkts tx_rdma_cnp_pkts rx_rdma_cnp_pkts",  # AMD
    "impaired_remote_conn_events",  # EFA, which then limits that connection's rate
)
NO_BUFFER = _hardware("out_of_buffer", "rx_out_of_buffer", "resp_rx_outof_buf")
GAVE_UP = _hardware(
    "req_transport_retries_exceeded req_rnr_retries_exceeded",  # mlx5
    "max_retry_exceeded",  # Broadcom
    "unresponsive_remote_events",  # EFA
    "req_tx_retry_excd_err",  # AMD
    "retry_exceeded_err retry_rnr_exceeded_err",  # Soft-RoCE
)
TRANSMIT_WAIT, LINK_DOWNS = "counters/port_xmit_wait", "counters/link_downed"
# These count the errors of an InfiniBand link. Each is listed with its width in bits.
LINK_ERROR_BITS = {
    "counters/symbol_error": 16,
    "counters/link_error_recovery": 8,
    "counters/local_link_integrity_errors": 4,
    "counters/excessive_buffer_overrun_errors": 4,
}
# These counters stop at the maximum of their width instead of wrapping. The data and packet counters have 32 bits only
# on old adapters.
BITS = {
    LINK_DOWNS: 8,
    "counters/port_rcv_errors": 16,
    "counters/port_xmit_discards": 16,
    TRANSMIT_WAIT: 32,
    **dict.fromkeys((*WORDS.values(), *PACKETS.values()), 32),
    **LINK_ERROR_BITS,
}
# These counters are read whatever the link layer is.
ON_ANY_LINK = frozenset((TRANSMIT_WAIT, LINK_DOWNS)).union(
    WORDS.values(), PACKETS.values(), *OWN_BYTES.values(), *OWN_PACKETS.values(), CONGESTION, NO_BUFFER, GAVE_UP
)


def of_link_layer(link_layer: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the counters that mean loss on this link layer, and those that mean link errors."""
    return (LOSS + ETHERNET_LOSS, ()) if link_layer == "ethernet" else (LOSS, tuple(LINK_ERROR_BITS))
