from typing import Any

import yaml

from gpuwhy.config import Config
from gpuwhy.generate.alerts.catalogue import rule_groups
from gpuwhy.generate.alerts.rule import Rule
from gpuwhy.quantities import format_duration

_HEADER = "# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.\n"


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def rule_files(config: Config) -> dict[str, str]:
    """Every file is written even if empty, so that it replaces an older one."""
    files = {}
    for group, rules in rule_groups(config).items():
        document = {"groups": [{"name": f"gpuwhy-{group}", "rules": [_as_prometheus(rule) for rule in rules]}]}
        files[f"gpuwhy-{group}.rules.yml"] = _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=200)
    return files


def _as_prometheus(rule: Rule) -> dict[str, Any]:
    labels = {"severity": rule.severity, "subsystem": rule.subsystem} | rule.labels
    return {
        "alert": rule.name,
        "expr": "\n".join(rule.conditions) + "\n",
        "for": format_duration(round(rule.hold or 0, 3)),
        "labels": {name: str(value) for name, value in labels.items() if value},
        "annotations": {"summary": rule.summary, "description": rule.description, "action": rule.action},
    }
