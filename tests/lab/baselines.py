"""Two simpler ways to name a cause, on the same scrape. They name only a subsystem, and are right if that is."""


def fixed_thresholds(scrape, gpu):
    def highest(name):
        return max((sample.value for sample in scrape.select(name)), default=0)

    if (scrape.get("gpu_utilization_ratio", gpu=gpu) or 0) >= 0.8:
        return "none"
    alarms = {
        "memory": highest("swap_used_bytes") > 0,
        "cpu": highest("cpu_busiest_core_ratio") >= 0.95,
        "storage": highest("cpu_iowait_ratio") >= 0.2 or highest("storage_latency_seconds") >= 0.015,
        "network": max(highest("network_packet_loss_ratio"), highest("tcp_retransmit_ratio")) >= 0.001,
    }
    return next((subsystem for subsystem, is_on in alarms.items() if is_on), "software")


def host_pressure(scrape, gpu):
    if (scrape.get("gpu_utilization_ratio", gpu=gpu) or 0) >= 0.9:
        return "none"
    pressure = scrape.by("pressure_waiting_ratio", "resource")
    worst = max(pressure, key=pressure.get, default=None)
    return worst.replace("io", "storage") if worst and pressure[worst] >= 0.25 else "software"
