"""For each rule: series that put it just inside its threshold, and changes that must keep it quiet."""

from dataclasses import dataclass, field

GPU = 'gpu="0",uuid="u"'
UTILIZATION = f"gpu_utilization_ratio{{{GPU}}}"
PROCESSES = f"gpu_processes{{{GPU}}}"
TRAINING = f'gpu_role_info{{{GPU},workload_role="training"}}'
INFERENCE = f'gpu_role_info{{{GPU},workload_role="inference"}}'
MFU = f'gpu_mfu_ratio{{{GPU},method="tensor_activity"}}'
CEILING = f"gpu_mfu_ceiling_ratio{{{GPU}}}"
VRAM = f"gpu_memory_saturation_ratio{{{GPU}}}"
UNCORRECTED = f"gpu_ecc_uncorrected_errors{{{GPU}}}"
CORRECTED = f'gpu_ecc_errors_total{{{GPU},kind="corrected"}}'
MOUNT = 'mountpoint="/data",fstype="xfs"'
READ_ONLY = f"filesystem_read_only{{{MOUNT}}}"
SPACE = f"filesystem_used_ratio{{{MOUNT}}}"
INODES = f"filesystem_inodes_used_ratio{{{MOUNT}}}"
AVAILABLE = f"filesystem_available_bytes{{{MOUNT}}}"
NFS_READS = '{device="d",kind="network",operation="read"}'
MTU = 'network_mtu_bytes{device="eth0"}'
ETHERNET = 'network_info{device="eth0",link_layer="ethernet"}'
TRAFFIC = 'network_bytes_per_second{device="eth0",direction="receive"}'
RDMA_TRAFFIC = 'rdma_bytes_per_second{device="mlx5_0",port="1",direction="receive"}'
RDMA_LOSS = 'rdma_loss_events_per_second{device="mlx5_0",port="1"}'
LOSS, PACKETS = 'network_packet_loss_ratio{device="eth0"}', 'network_packets_per_second{device="eth0"}'
SWAP_IN, SWAP_OUT = 'swap_bytes_per_second{direction="in"}', 'swap_bytes_per_second{direction="out"}'
NO_WORK = f'gpu_bottleneck{{{GPU},cause="no_work",subsystem="none"}}'
FED = NO_WORK.replace("no_work", "none")
READS = f'gpu_bottleneck{{{GPU},cause="storage_read",subsystem="storage"}}'
DECODES = f'gpu_bottleneck{{{GPU},cause="cpu_loader",subsystem="cpu"}}'
LOST_TO_READS, LOST_TO_DECODING = (name.replace("bottleneck", "lost_seconds_total") for name in (READS, DECODES))
UP, DISK_FULL = "up{}", 'history_state{state="full"}'
THREAD = f"gpu_busiest_thread_ratio{{{GPU}}}"
WORKING = {UTILIZATION: 0.5, PROCESSES: 1, TRAINING: 1}


def finding(cause, subsystem, pattern="", scope="job", resource="", confidence="high", job="slurm:7", gpu=0):
    labels = {"gpu": gpu, "uuid": "u", "workload": job, "user": "ann", "cause": cause, "subsystem": subsystem}
    labels |= {"pattern": pattern, "confidence": confidence, "scope": scope, "resource": resource}
    pairs = ",".join(f'{name}="{value}"' for name, value in labels.items() if value != "")
    return f"gpu_finding_lost_seconds_total{{{pairs}}}"


def words_for(name):
    return {f'finding_info{{finding="{name}",title="the title of {name}",fix="The fix for {name}."}}': 1}


def losing(share):
    return f"0+{60 * share:g}x120"


AT_ITS_LIMIT = finding("storage_read", "storage", "io_limit")
ON_ONE_NODE = finding("cpu_loader", "cpu", job="user:ann")
HOT, MAYBE_HOT = (finding("thermal", "gpu", scope="gpu", confidence=each) for each in ("high", "low"))
SWAPS, SWAPS_TOO = (finding("swap", "memory", "", "node", "RAM", job=f"slurm:{7 + gpu}", gpu=gpu) for gpu in (0, 1))


@dataclass
class Case:
    """A value is a constant, promtool's notation with a sample a minute, or None for no series."""

    alert: str
    severity: str
    fires: dict
    quiet: list
    may_be_missing: tuple = ()
    """Without any other series of `fires`, the alert must stay quiet."""
    labels: dict = field(default_factory=dict)
    fires_by_minute: int = 16
    quiet_until_minute: int = 14


def slow_storage(kind, limit):
    labels = f'device="d",kind="{kind}",operation="read"'
    latency, operations = f"storage_latency_seconds{{{labels}}}", f"storage_operations_per_second{{{labels}}}"
    quiet = [{latency: limit * 0.99}, {operations: min(9.9, 0.19 / limit)}, {latency: 5, operations: 0.9}]
    return Case("GpuHostStorageSlow", "warning", {latency: limit * 1.01, operations: 10}, quiet, labels={"device": "d"})


def fault(alert, severity, series, quiet, minutes, **labels):
    times = {"fires_by_minute": minutes, "quiet_until_minute": minutes - 1}
    return Case(alert, severity, series, quiet, labels=labels, **times)


def flag(alert, severity, name, minutes, bad=1, labels=GPU):
    series = f"{name}{{{labels}}}"
    return fault(alert, severity, {series: bad}, [{series: 1 - bad}], minutes)


def state(alert, severity, name, bad, good, minutes):
    bad, good = (f"{name}{{{GPU},{label}}}" for label in (bad, good))
    return fault(alert, severity, {bad: 1}, [{bad: None, good: 1}], minutes)


def xid(xid_class, severity):
    """The code's first event ever, at minute 70. One from 61 minutes earlier is forgotten."""
    series = f'gpu_xid_last_seen_timestamp_seconds{{{GPU},xid="79",xid_class="{xid_class}"}}'
    quiet = [{series: 9 * 60}, {series: None, series.replace(xid_class, "application"): "_x70 4200+0x9"}]
    return fault("GpuXidError", severity, {series: "_x70 4200+0x9"}, quiet, 70, xid="79")


QUEUE = 'inference_queued_requests{server="s"}'


def slow_tail(measure, metric):
    tail, objective = (
        f'{metric}{{server="s",statistic="p99"}}',
        f'inference_objective_seconds{{server="s",measure="{measure}"}}',
    )
    quiet = [{tail: 1.99}, {tail: "1 1 1 9 " * 30}]
    return fault("GpuInferenceLatencyHigh", "warning", {tail: 2.01, objective: 2}, quiet, 10, measure=measure)


def slowdown(alert, reason):
    slowed, capped = (f'gpu_throttled{{{GPU},reason="{each}"}}' for each in (reason, "sw_power_cap"))
    quiet = [{slowed: "1 0 0 0 0 0 " * 20}, {slowed: 0, capped: 1}, {PROCESSES: 0}]
    return Case(alert, "warning", {slowed: "1 0 " * 60, PROCESSES: 1}, quiet)


HANG, MAY_HANG = (finding("hang", "software", job="user:ann", confidence=each) for each in ("high", "low"))
OWNED, FREE = f'gpu_share_ratio{{{GPU},workload="slurm:7"}}', f"gpu_memory_free_bytes{{{GPU}}}"
SOURCE, DENIED = 'source_up{source="nfs"}', 'source_state{source="nfs",state="denied"}'
CHECKSUM = 'thresholds_info{checksum="1a2b3c4d"}'
MARKS = 'rdma_congestion_ratio{device="mlx5_0",port="1"}'
PORT_LOAD = 'rdma_utilization_ratio{device="mlx5_0",port="1",direction="transmit"}'
PAUSED = 'network_pause_ratio{device="eth0",direction="receive"}'
LOST_PROBES, ROUND_TRIP = 'probe_loss_ratio{target="t"}', 'probe_mean_round_trip_seconds{target="t"}'


def incident(alert, severity, shares, quiet, minutes, quiet_until=10):
    def series(shares):
        return {name: losing(share) for name, share in shares.items()}

    times = {"fires_by_minute": minutes, "quiet_until_minute": quiet_until}
    return Case(alert, severity, series(shares) | {UP: "1+0x120"}, list(map(series, quiet)), **times)


# test_fleet.py, test_incidents.py and test_ranks.py have these.
ACROSS_NODES = ("GpuJobStraggler", "GpuDriverVersionsMixed", "GpuDailyDigest")
CASES = [
    incident("GpuJobLosingTime", "warning", {ON_ONE_NODE: 0.21}, [{ON_ONE_NODE: 0.19}], 20),
    incident("GpuJobLosingTime", "warning", {ON_ONE_NODE: 0.9}, [{ON_ONE_NODE: 0, HOT: 0.9}], 11),
    incident("GpuHardwareSlow", "warning", {HOT: 0.49}, [{HOT: 0.19}, {HOT: 0.51}], 11),
    incident("GpuHardwareSlowSevere", "critical", {HOT: 0.51}, [{HOT: 0.49}, {HOT: 0, MAYBE_HOT: 0.9}], 11),
    incident("GpuSharedResourceSlow", "warning", {SWAPS: 0.49, SWAPS_TOO: 0.21}, [{SWAPS_TOO: 0.19}], 11),
    incident("GpuSharedResourceSlowSevere", "critical", {SWAPS: 0.51, SWAPS_TOO: 0.21}, [{SWAPS: 0.49}], 11),
    fault(
        "GpuDriverUnreachable", "warning", {'driver_unreachable_info{missing="library"}': 1}, [], 5, missing="library"
    ),
    flag("GpuDegraded", "warning", "gpu_memory_repair_pending", 1),
    Case("GpuExporterHistoryFailing", "warning", {DISK_FULL: 1}, [{DISK_FULL: None, 'history_state{state="ok"}': 1}]),
    Case(
        "GpuHostProbeFailing",
        "warning",
        {LOST_PROBES: 0.011},
        [{LOST_PROBES: 0.009}, {LOST_PROBES: "0 0 0 0.02 " * 30}],
    ),
    Case(
        "GpuHostProbeFailing",
        "warning",
        {ROUND_TRIP: 0.051, 'probe_objective_seconds{target="t"}': 0.05},
        [{ROUND_TRIP: 0.049}, {ROUND_TRIP: "0 0 0 0.8 " * 30}],
    ),
    flag("GpuHostProbeFailing", "warning", "probe_resolved", 15, bad=0, labels='target="t"'),
    flag("GpuExporterDown", "warning", "up", 5, bad=0, labels=""),
    fault("GpuExporterSourceStale", "warning", {SOURCE: 0}, [{SOURCE: 1}, {DENIED: 1}], 10, source="nfs"),
    Case("GpuThresholdsDiffer", "warning", {CHECKSUM: 1}, [{CHECKSUM: None, 'thresholds_info{checksum="default"}': 1}]),
    incident("GpuJobHung", "critical", {HANG: 1}, [{HANG: 0, MAY_HANG: 1}], 2, quiet_until=1),
    fault("GpuAllocatedIdle", "warning", {OWNED: 1, NO_WORK: 1}, [{NO_WORK: 0, FED: 1}, {INFERENCE: 1}], 60),
    fault(
        "GpuMemoryRunningOut",
        "warning",
        {VRAM: 0.81, FREE: "300-10x29"},
        # A slow leak; one step up; much room left.
        [{FREE: "900-10x29"}, {FREE: "900 900 100x100"}, {VRAM: 0.79}],
        11,
    ),
    fault(
        "GpuHostOomKills", "warning", {"memory_oom_kills_total{}": "3x9 4x99"}, [{"memory_oom_kills_total{}": 3}], 10
    ),
    slowdown("GpuThermalSlowdown", "sw_thermal"),
    slowdown("GpuPowerSlowdown", "hw_power_brake"),
    Case("GpuHostRdmaCongestion", "warning", {MARKS: 0.051, PORT_LOAD: 0.01}, [{MARKS: 0.049}, {PORT_LOAD: 0.009}]),
    Case("GpuHostRdmaCongestion", "warning", {PAUSED: 0.101}, [{PAUSED: 0.099}], labels={"reason": "pause"}),
    fault("GpuInferenceQueueGrowing", "warning", {QUEUE: "10+1x120"}, [{QUEUE: 500}, {QUEUE: "1+0.5x120"}], 15),
    slow_tail("latency", "inference_latency_seconds"),
    slow_tail("first_token", "inference_time_to_first_token_seconds"),
    fault("GpuLost", "critical", {f"gpu_up{{{GPU}}}": 0}, [{f"gpu_up{{{GPU}}}": 1}, {"gpus_released{}": 1}], 5),
    flag("GpuExporterReloadFailed", "warning", "config_last_reload_successful", 15, bad=0, labels='file="web"'),
    xid("hardware", "critical"),
    xid("degraded", "warning"),
    xid("unknown", "warning"),
    state("GpuNeedsService", "critical", "gpu_recovery_action_info", 'action="reboot"', 'action="none"', 1),
    flag("GpuNeedsService", "critical", "gpu_memory_repair_failed", 1),
    flag("GpuNeedsService", "warning", "gpu_memory_repair_pending", 1),
    flag("GpuNvlinkLost", "warning", "gpu_nvlinks_lost", 5),
    state("GpuFabricUnhealthy", "warning", "gpu_fabric_info", 'state="starting"', 'state="ready"', 15),
    flag("GpuPcieDegraded", "warning", "gpu_pcie_degraded", 15),
    flag("GpuHostRdmaLinkLost", "warning", "rdma_link_lost", 5, labels='device="mlx5_0",port="1"'),
    flag("GpuHostRdmaLinkLost", "warning", "rdma_missing_ports", 5, labels=""),
    flag("GpuHostBondDegraded", "warning", "network_bond_members_down", 5, labels='device="bond0"'),
    flag("GpuHostMountStuck", "warning", "filesystem_stuck", 5, labels=MOUNT),
    Case(
        "GpuUnderutilized",
        "warning",
        WORKING | {UTILIZATION: 0.799},
        [{UTILIZATION: 0.801}, {PROCESSES: 0}, {NO_WORK: 1}, {TRAINING: None, INFERENCE: 1}],
        labels={"gpu": "0", "uuid": "u"},
    ),
    Case("GpuUnderutilized", "warning", {UTILIZATION: 0.699, PROCESSES: 1, INFERENCE: 1}, [{UTILIZATION: 0.701}]),
    # A good minute now and then does not restart the hold time.
    Case(
        "GpuUnderutilized", "warning", WORKING | {UTILIZATION: "0.2 0.2 0.95 " * 40}, [{UTILIZATION: "1 1 0.7 " * 40}]
    ),
    Case("GpuOverloaded", "info", {UTILIZATION: 0.951, TRAINING: 1}, [{UTILIZATION: 0.949}]),
    Case("GpuOverloaded", "info", {UTILIZATION: 0.901, INFERENCE: 1}, [{UTILIZATION: 0.899}]),
    Case("GpuMemoryHigh", "info", {VRAM: 0.601}, [{VRAM: 0.6}]),
    Case("GpuMemorySaturated", "warning", {VRAM: 0.801}, [{VRAM: 0.8}, {VRAM: 0.95, INFERENCE: 1}]),
    Case(
        "GpuMfuLow",
        "warning",
        WORKING | {MFU: 0.399, CEILING: 0.9},
        [{MFU: 0.401, CEILING: 0.3}, {NO_WORK: 1}, {PROCESSES: 0}, {TRAINING: None, INFERENCE: 1}],
        may_be_missing=(CEILING,),
    ),
    Case("GpuMfuLow", "warning", WORKING | {CEILING: 0.399}, [{CEILING: 0.401}]),
    Case("GpuMemoryErrors", "critical", {UNCORRECTED: 1}, [{UNCORRECTED: 0}], fires_by_minute=1, quiet_until_minute=0),
    Case(
        "GpuMemoryErrors",
        "warning",
        {CORRECTED: "5000+1.75x120"},
        [{CORRECTED: "5000+1.6x120"}, {CORRECTED: 5000}],
        fires_by_minute=80,
    ),
    Case(
        "GpuHostCpuBound",
        "warning",
        {"cpu_busiest_core_ratio{}": 0.951, UTILIZATION: 0.899, PROCESSES: 1},
        [{"cpu_busiest_core_ratio{}": 0.949}, {UTILIZATION: 0.901}, {PROCESSES: 0}, {NO_WORK: 1}],
    ),
    Case("GpuHostCpuBound", "warning", {THREAD: 0.951, UTILIZATION: 0.5, PROCESSES: 1}, [{THREAD: 0.949}, {FED: 1}]),
    Case("GpuHostSwapUsed", "warning", {"swap_used_bytes{}": 4096}, [{"swap_used_bytes{}": 0}]),
    Case("GpuHostSwapping", "warning", {SWAP_IN: 137}, [{SWAP_IN: 0}, {SWAP_IN: "0 0 0 1e6 " * 30}]),
    Case("GpuHostSwapping", "warning", {SWAP_OUT: 137, SWAP_IN: 0}, [{SWAP_OUT: 0}], may_be_missing=(SWAP_IN,)),
    Case("GpuHostMemoryHigh", "warning", {"memory_available_ratio{}": 0.099}, [{"memory_available_ratio{}": 0.1}]),
    Case(
        "GpuHostGovernorSlow",
        "info",
        {'cpu_governor_cores{governor="powersave"}': 1},
        [{'cpu_governor_cores{governor="powersave"}': None, 'cpu_governor_cores{governor="performance"}': 8}],
    ),
    Case(
        "GpuHostIowaitHigh",
        "warning",
        {"cpu_iowait_ratio{}": 0.101, "cpu_iowait_cores{}": 0.4},
        [{"cpu_iowait_ratio{}": 0.099}],
    ),
    Case(
        "GpuHostIowaitHigh",
        "warning",
        {"cpu_iowait_ratio{}": 0.01, "cpu_iowait_cores{}": 2},
        [{"cpu_iowait_cores{}": 1.99}],
        may_be_missing=("cpu_iowait_ratio{}",),
    ),
    slow_storage("flash", 0.01),
    slow_storage("network", 0.05),
    slow_storage("rotating", 0.1),
    slow_storage("unknown", 0.1),
    Case("GpuHostStorageFilling", "warning", {SPACE: 0.901, READ_ONLY: 0}, [{SPACE: 0.9}, {READ_ONLY: 1}]),
    Case("GpuHostStorageFilling", "warning", {INODES: 0.901, READ_ONLY: 0}, [{INODES: 0.9}, {READ_ONLY: 1}]),
    # One byte a minute: after an hour, 1420 are left for the day's 1440 minutes.
    Case(
        "GpuHostStorageFilling",
        "warning",
        {AVAILABLE: "1480-1x120", SPACE: 0.5, READ_ONLY: 0},
        [{AVAILABLE: "1540-1x120"}, {AVAILABLE: "9000-400x10 5000x110"}],
        labels={"reason": "trend"},
        fires_by_minute=76,
        quiet_until_minute=74,
    ),
    # One reader, which cannot make more operations than the server answers.
    Case(
        "GpuHostStorageSlow",
        "warning",
        {f"storage_latency_seconds{NFS_READS}": 0.5, f"storage_operations_per_second{NFS_READS}": 1.5},
        [],
    ),
    Case("GpuHostPacketLoss", "warning", {LOSS: 0.001, PACKETS: 100}, [{LOSS: 0.00099}, {LOSS: 0.5, PACKETS: 99}]),
    Case(
        "GpuHostTcpRetransmits",
        "warning",
        {"tcp_retransmit_ratio{}": 0.001, "tcp_sent_segments_per_second{}": 100},
        [{"tcp_retransmit_ratio{}": 0.00099}, {"tcp_sent_segments_per_second{}": 99}],
    ),
    Case("GpuHostRdmaLoss", "warning", {RDMA_LOSS: 0.034}, [{RDMA_LOSS: 0}, {RDMA_LOSS: "0 0 0 900 " * 30}]),
    # One clean minute in ten does not hide lasting loss.
    Case("GpuHostRdmaLoss", "warning", {RDMA_LOSS: "900+0x8 0 " * 12}, []),
    Case("GpuHostPacketLoss", "warning", {LOSS: "0.05+0x8 0 " * 12, PACKETS: 5000}, [{LOSS: "0 0 0 0.9 " * 30}]),
    Case(
        "GpuHostMtuSmall",
        "info",
        {
            MTU: 8999,
            ETHERNET: 1,
            'rdma_info{device="mlx5_0",port="1",link_layer="ethernet",netdev="eth0"}': 1,
            RDMA_TRAFFIC: 1000,
        },
        [{MTU: 9000}, {RDMA_TRAFFIC: 0}],
        labels={"device": "eth0"},
    ),
    Case(
        "GpuHostMtuSmall",
        "info",
        {MTU: 1500, ETHERNET: 1, TRAFFIC: 201e6, PROCESSES: 1, TRAINING: 1},
        [{TRAFFIC: 199e6}, {PROCESSES: 0}, {ETHERNET: None, ETHERNET.replace("ethernet", "infiniband"): 1}],
    ),
]
