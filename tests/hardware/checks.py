"""Judges what was measured. The tolerances allow for readings that are taken moments apart."""

import re

MIB = 2**20
# Dense BF16 TFLOPS. FP8 is twice that.
_PEAKS = ((r"H100 PCIe", 756), (r"H[12]00 NVL", 835), (r"\bG?H[12]00\b", 989), (r"\bB200", 2250), (r"\bA100", 312))
# nvidia-smi's field: our series, its labels, our units per theirs, and the absolute and relative tolerance in theirs.
SMI_FIELDS = {
    "utilization.gpu": ("gpu_utilization_ratio", {}, 0.01, 10, 0),
    "utilization.memory": ("gpu_memory_activity_ratio", {}, 0.01, 10, 0),
    "memory.total": ("gpu_memory_size_bytes", {}, MIB, 1, 0),
    "memory.used": ("gpu_memory_used_bytes", {}, MIB, 64, 0),
    "power.draw": ("gpu_power_watts", {}, 1, 15, 0.15),
    "enforced.power.limit": ("gpu_power_limit_watts", {}, 1, 0.01, 0),
    "temperature.gpu": ("gpu_temperature_celsius", {"sensor": "core"}, 1, 5, 0),
    "clocks.sm": ("gpu_clock_hertz", {"clock": "sm"}, 1e6, 0, 0.15),
    "clocks.max.sm": ("gpu_max_clock_hertz", {"clock": "sm"}, 1e6, 0, 0),
    "ecc.errors.uncorrected.volatile.total": ("gpu_ecc_uncorrected_errors", {}, 1, 0, 0),
    "pcie.link.gen.max": ("gpu_pcie_generation", {"link": "max"}, 1, 0, 0),
    "pcie.link.width.max": ("gpu_pcie_lanes", {"link": "max"}, 1, 0, 0),
}


# A GPU that does its best sits at its stock power limit, which is no fault.
CAUSES = {
    "idle": "no_work",
    "bf16": "none",
    "fp8": "none",
    "fp32": "no_tensor_cores",
    "memory_bound": "vram_bandwidth",
    "starved": "application",
    "copy_to_gpu": "pcie",
    "train_healthy": "none",
    "train_slow_loader": "cpu_loader",
    "train_slow_main": "cpu_main",
    "transformer": "none",
}
# A verdict on the GPU's inside needs GPM.
_NEEDS_GPM = ("fp32", "memory_bound", "copy_to_gpu")
_MFU_TOLERANCE = 0.02


def verdict(load, scrape, uuid, has_gpm):
    cause = next((name for name, value in scrape.by("gpu_bottleneck", "cause", uuid=uuid).items() if value), None)
    passed = cause == CAUSES[load] if has_gpm or load not in _NEEDS_GPM else None
    yield check(f"{load}: verdict", cause, CAUSES[load], passed)


def against_label(run, source, found, is_privileged):
    """`found` is one GPU's JSON, and empty if the diagnosis lacks that GPU."""
    right = (run.cause,) if is_privileged else (run.cause, "unknown")
    yield check(f"{run.name}: cause, {source}", found.get("cause"), " or ".join(right), found.get("cause") in right)
    if (pattern := found.get("pattern")) is not None:
        yield check(
            f"{run.name}: pattern, {source}", pattern, " or ".join(run.patterns) or None, pattern in run.patterns
        )


def planted_line(run, found):
    """`found` is one GPU's JSON from `diagnose`, which has sampled the job's stacks."""
    name, function = f"{run.name}: the first line of code", next((each["function"] for each in found["code"]), None)
    if unseen := [each for each in found["blind_spots"] if each.startswith("the job's code")]:
        return check(name, unseen[0], None, None)
    return check(name, function, run.function, function == run.function)


def compute_ratio(load, scrape, uuid, graphics_percent):
    reference = None if graphics_percent is None else graphics_percent / 100
    name = f"{load}: compute ratio against GPM's graphics activity"
    return close(name, scrape.get("gpu_compute_ratio", uuid=uuid), reference, 0.03)


def peak_tflops(model):
    return next((peak for pattern, peak in _PEAKS if re.search(pattern, model)), None)


def number(text):
    try:
        return float(text)
    except ValueError:  # [N/A]
        return None


def check(name, ours, reference, passed):
    outcome = "not run" if passed is None else "pass" if passed else "FAIL"
    return {"check": name, "gpuwhy": ours, "reference": reference, "outcome": outcome}


def close(name, ours, reference, absolute, relative=0):
    if reference is None:
        return check(name, ours, None, None)
    return check(name, ours, reference, ours is not None and abs(ours - reference) <= absolute + relative * reference)


def against_smi(load, scrape, smi, uuid):
    for field, (name, labels, unit, absolute, relative) in SMI_FIELDS.items():
        ours = scrape.get(name, uuid=uuid, **labels)
        yield close(f"{load}: {field}", None if ours is None else ours / unit, number(smi[field]), absolute, relative)
    labels = next((sample.labels for sample in scrape.select("gpu_info", uuid=uuid)), {})
    for field, label in (("name", "model"), ("driver_version", "driver_version")):
        yield check(f"{load}: {field}", labels.get(label), smi[field], labels.get(label) == smi[field])
    yield close(f"{load}: processes", scrape.get("gpu_processes", uuid=uuid), smi["processes"], 0)
    watched = bool(scrape.select("gpu_xid_errors_total", uuid=uuid))
    yield check(f"{load}: Xids are watched", watched, True, watched)
    faults = ("gpu_nvlinks_lost", "gpu_pcie_degraded", "gpu_memory_repair_pending", "gpu_memory_repair_failed")
    raised = [name for name in faults if scrape.get(name, uuid=uuid)]
    yield check(f"{load}: no hardware fault is claimed", raised, [], not raised)


def against_workload(load, scrape, result, uuid, peak, has_gpm, mean_megahertz):
    def ours(name):
        return scrape.get(name, uuid=uuid)

    if load != "copy_to_gpu" and not load.startswith("train"):
        yield close(f"{load}: utilization against the timed duty", ours("gpu_utilization_ratio"), result["duty"], 0.1)
    if load == "bf16" and not peak:
        yield check("bf16: MFU, for which this GPU needs --peak-tflops", None, None, False)
    if load in ("bf16", "fp8", "starved") and peak:
        timed = result["flops_per_second"] / (peak * 1e12 * (2 if load == "fp8" else 1))
        ceiling = ours("gpu_mfu_ceiling_ratio")
        yield check(f"{load}: the ceiling is above the timed MFU", ceiling, timed, (ceiling or 0) >= timed - 0.02)
        yield close(
            f"{load}: MFU estimate against the timed MFU",
            ours("gpu_mfu_ratio"),
            timed if has_gpm else None,
            _MFU_TOLERANCE,
        )
    if load == "transformer" and peak:
        reported = scrape.get("gpu_mfu_ratio", uuid=uuid, method="reported")
        timed = result["flops_per_second"] / (peak * 1e12)
        yield close("transformer: reported MFU against the timed MFU", reported, timed, _MFU_TOLERANCE)
        # At the power cap one reading of the clock can be off by more than the tolerance.
        tensor, rated = ours("gpu_tensor_activity_ratio"), ours("gpu_rated_clock_hertz")
        estimate = tensor * mean_megahertz * 1e6 / rated if tensor and mean_megahertz and rated else None
        yield close(
            "transformer: the GPM estimate against the reported MFU",
            estimate,
            reported if has_gpm else None,
            _MFU_TOLERANCE,
        )
    if load == "fp32":
        yield close(
            "fp32: MFU estimate without tensor cores", ours("gpu_mfu_ratio"), 0 if has_gpm else None, _MFU_TOLERANCE
        )
    if load == "memory_bound":
        activity = ours("gpu_dram_activity_ratio")
        yield check("memory_bound: DRAM activity above", activity, 0.6, (activity or 0) > 0.6 if has_gpm else None)
