"""Collects all alerts, applies the config to them, and decides which are sent and which go only to the digest."""

from collections.abc import Iterator
from dataclasses import replace

from gpuwhy.generate.alerts import (
    digest,
    exporter,
    gpu,
    hardware,
    host,
    incidents,
    inference,
    jobs,
    network,
    storage,
)
from gpuwhy.generate.alerts.rule import Rule
from gpuwhy.settings.config import Config, Severity

_GROUPS = {
    "incidents": incidents.rules,
    "jobs": jobs.rules,
    "exporter": exporter.rules,
    "gpu": gpu.rules,
    "hardware": hardware.rules,
    "host": host.rules,
    "inference": inference.rules,
    "storage": storage.rules,
    "network": network.rules,
}
# These alerts go only to the digest, since healthy nodes raise them too. Where one of them does cost GPU time, an
# incident says so.
_SYMPTOMS = {
    *("GpuUnderutilized", "GpuMfuLow", "GpuMemorySaturated", "GpuThermalSlowdown", "GpuPowerSlowdown"),
    *("GpuHostCpuBound", "GpuHostMemoryHigh", "GpuHostSwapUsed", "GpuHostSwapping"),
    *("GpuHostIowaitHigh", "GpuHostStorageSlow"),
    *("GpuHostPacketLoss", "GpuHostTcpRetransmits", "GpuHostRdmaLoss", "GpuHostRdmaCongestion"),
    "GpuJobStraggler",
}


def rule_groups(config: Config) -> dict[str, list[Rule]]:
    """Returns the alerts by group, with the config's severities and hold times, and without those that are off."""
    groups = {group: list(_configured(rules(config), config)) for group, rules in _GROUPS.items()}
    unsent = [rule for rules in groups.values() for rule in rules if not rule.is_sent]
    return groups | {"digest": list(_configured(digest.rules(config, unsent), config))}


def _configured(rules: Iterator[Rule], config: Config) -> Iterator[Rule]:
    for rule in rules:
        chosen = config.alerts.severity.get(rule.name)
        severity = chosen or rule.severity
        if severity is Severity.OFF:
            continue
        hold = config.alerts.symptom_hold if rule.hold is None else rule.hold
        is_sent = _is_sent(rule.name, severity, is_chosen_in_config=bool(chosen))
        yield replace(rule, severity=severity, hold=hold, is_sent=is_sent)


def _is_sent(name: str, severity: Severity, is_chosen_in_config: bool) -> bool:
    """Tells whether an alert notifies people by itself, rather than only through the digest or GpuDegraded."""
    if severity is Severity.INFO:
        return False
    if is_chosen_in_config:
        return True
    if name in _SYMPTOMS:
        return False
    is_sent_as_degraded = name in hardware.WARNS_AND_PAGES and severity is Severity.WARNING
    return not is_sent_as_degraded


def all_rules(config: Config) -> list[Rule]:
    return [rule for rules in rule_groups(config).values() for rule in rules]


def alert_names() -> list[str]:
    return sorted({rule.name for rule in all_rules(Config())})
