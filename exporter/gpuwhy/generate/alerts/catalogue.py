from collections.abc import Iterator
from dataclasses import replace

from gpuwhy.config import Config, Severity
from gpuwhy.generate.alerts import bottleneck, exporter, gpu, hardware, host, inference, jobs, network, storage
from gpuwhy.generate.alerts.rule import Rule

_GROUPS = {
    "bottleneck": bottleneck.rules,
    "jobs": jobs.rules,
    "exporter": exporter.rules,
    "gpu": gpu.rules,
    "hardware": hardware.rules,
    "host": host.rules,
    "inference": inference.rules,
    "storage": storage.rules,
    "network": network.rules,
}


def rule_groups(config: Config) -> dict[str, list[Rule]]:
    """With the config's severities and hold times, and without the alerts that it switches off."""
    return {group: list(_configured(rules(config), config)) for group, rules in _GROUPS.items()}


def _configured(rules: Iterator[Rule], config: Config) -> Iterator[Rule]:
    for rule in rules:
        severity = config.alerts.severity.get(rule.name, rule.severity)
        if severity is not Severity.OFF:
            yield replace(rule, severity=severity, hold=config.alerts.symptom_hold if rule.hold is None else rule.hold)


def alert_names() -> list[str]:
    return sorted({rule.name for rules in rule_groups(Config()).values() for rule in rules})
