"""Reads captured output of `nvidia-smi -q`, as XML or as text, into one flat form."""

import re
from xml.etree import ElementTree

# A name of ours, then where the XML and the text have it. The first place that holds a value counts.
_PLACES = {
    "name": ("product_name", "Product Name"),
    "uuid": ("uuid", "GPU UUID"),
    "bus_id": ("pci/pci_bus_id", "PCI/Bus Id"),
    "mig": ("mig_mode/current_mig", "MIG Mode/Current"),
    "c2c": ("c2c_mode", "GPU C2C Mode"),
    "recovery": ("gpu_recovery_action", "GPU Recovery Action"),
    "utilization": ("utilization/gpu_util", "Utilization/GPU"),
    "memory_utilization": ("utilization/memory_util", "Utilization/Memory"),
    **{
        f"memory_{part}": (f"fb_memory_usage/{part}", f"FB Memory Usage/{part.title()}")
        for part in ("total", "reserved", "used", "free")
    },
    "power": (
        *(f"gpu_power_readings/{kind}power_draw" for kind in ("average_", "instant_", "")),
        "power_readings/power_draw",
        *(f"GPU Power Readings/{kind} Power Draw" for kind in ("Average", "Instantaneous")),
    ),
    "power_limit": (
        "gpu_power_readings/current_power_limit",
        "power_readings/enforced_power_limit",
        "GPU Power Readings/Current Power Limit",
    ),
    "temperature": ("temperature/gpu_temp", "Temperature/GPU Current Temp"),
    "memory_temperature": ("temperature/memory_temp", "Temperature/Memory Current Temp"),
    "sm_clock": ("clocks/sm_clock", "Clocks/SM"),
    "memory_clock": ("clocks/mem_clock", "Clocks/Memory"),
    "max_sm_clock": ("max_clocks/sm_clock", "Max Clocks/SM"),
    "max_memory_clock": ("max_clocks/mem_clock", "Max Clocks/Memory"),
    **{
        f"{prefix}{ours}": (
            f"pci/pci_gpu_link_info/{xml}/{link}_link_{tag}",
            f"PCI/GPU Link Info/{text}/{link.title()}",
        )
        for ours, xml, tag, text in (
            ("pcie_generation", "pcie_gen", "gen", "PCIe Generation"),
            ("lanes", "link_widths", "width", "Link Width"),
        )
        for prefix, link in (("", "current"), ("max_", "max"))
    },
    "replays": ("pci/replay_counter", "PCI/Replays Since Reset"),
    "corrected": ("ecc_errors/volatile/dram_correctable", "ECC Errors/Volatile/DRAM Correctable"),
    "uncorrected": ("ecc_errors/volatile/dram_uncorrectable", "ECC Errors/Volatile/DRAM Uncorrectable"),
    "rows_corrected": ("remapped_rows/remapped_row_corr", "Remapped Rows/Correctable Error"),
    "rows_uncorrected": ("remapped_rows/remapped_row_unc", "Remapped Rows/Uncorrectable Error"),
    "rows_pending": ("remapped_rows/remapped_row_pending", "Remapped Rows/Pending"),
    "rows_failed": ("remapped_rows/remapped_row_failure", "Remapped Rows/Remapping Failure Occurred"),
    "pages_corrected": ("retired_pages/multiple_single_bit_retirement/retired_count", "Retired Pages/Single Bit ECC"),
    "pages_uncorrected": ("retired_pages/double_bit_retirement/retired_count", "Retired Pages/Double Bit ECC"),
    "pages_pending": ("retired_pages/pending_retirement", "Retired Pages/Pending Page Blacklist"),
    "fabric": ("fabric/state", "Fabric/State"),
    "fabric_summary": ("fabric/health/summary", "Fabric/Health/Summary"),
    **{
        f"is_{ours}": (
            *(f"clocks_{word}_reasons/clocks_{word}_reason_{xml}" for word in ("event", "throttle")),
            f"Clocks Event Reasons/{text}",
        )
        for ours, xml, text in (
            ("idle", "gpu_idle", "Idle"),
            ("sw_power_cap", "sw_power_cap", "SW Power Cap"),
            ("hw_slowdown", "hw_slowdown", "HW Slowdown"),
            ("sw_thermal", "sw_thermal_slowdown", "SW Thermal Slowdown"),
        )
    },
    **{
        f"time_{ours}": (
            f"clocks_event_reasons_counters/clocks_event_reasons_counters_{xml}",
            f"Clocks Event Reasons Counters/{text}",
        )
        for ours, xml, text in (
            ("sw_power_cap", "sw_power_cap", "SW Power Capping"),
            ("sync_boost", "sync_boost", "Sync Boost"),
            ("sw_thermal", "sw_therm_slowdown", "SW Thermal Slowdown"),
            ("hw_thermal", "hw_therm_slowdown", "HW Thermal Slowdown"),
            ("hw_power_brake", "hw_power_brake", "HW Power Braking"),
        )
    },
}
_WORDS = {"Yes": 1, "No": 0, "Active": 1, "Not Active": 0, "Enabled": 1, "Disabled": 0}


def _value(text):
    text = (text or "").strip()
    if number := re.fullmatch(r"([\d.]+) ?(%|MiB|W|C|MHz|us|x)?", text):
        return float(number[1])
    return None if text in ("", "N/A") or "deprecated" in text else _WORDS.get(text, text)


def _flatten(find):
    values = {name: [_value(find(place)) for place in places] for name, places in _PLACES.items()}
    return {name: next((each for each in found if each is not None), None) for name, found in values.items()}


def read_xml(path):
    """The driver's version and the GPUs."""
    root = ElementTree.parse(path).getroot()
    gpus = [
        _flatten(lambda place, gpu=gpu: None if " " in place else gpu.findtext(place))
        | {
            "processes": {
                int(each.findtext("pid")): _value(each.findtext("used_memory"))
                for each in gpu.iter("process_info")
                if "C" in each.findtext("type")
            }
        }
        for gpu in root.iter("gpu")
    ]
    return root.findtext("driver_version") or "0", gpus


def read_text(path, phase):
    """`phase` is `idle` or `load`."""
    whole = path.read_text()
    text = whole.split(f"# {phase} :: query (-q)")[1].split(f"# {phase} :: query-gpu")[0]
    values, parents = {}, []
    for line in text.split("\n"):
        name, _, value = (part.strip() for part in line.partition(" : "))
        parents[(len(line) - len(line.lstrip())) // 4 :] = [name]
        values.setdefault("/".join(parents[1:]), value)
    processes = re.findall(r"Process ID +: (\d+)\n +Type +: C\S*\n.*\n +Used GPU Memory +: (\d+)", text)
    instances = re.findall(
        r"GPU Instance ID +: (\d+)\n.*?Multiprocessor count +: (\d+).*?Total +: (\d+).*?Used +: (\d+).*?Free +: (\d+)",
        text,
        re.DOTALL,
    )
    profiles = re.findall(r"^ +MIG (\S+) +Device", whole, re.MULTILINE)
    gpu = _flatten(values.get) | {
        "processes": {int(pid): int(size) for pid, size in processes},
        "nvlinks": len(re.findall(r"Link \d+: [\d.]+ GB/s", whole)),
        "instances": [(profile, *map(int, each)) for profile, each in zip(profiles, instances, strict=True)],
    }
    return re.search(r"Driver Version +: (\S+)", text)[1], [gpu]
