"""Renders the routing as Alertmanager's config, and in the form of the Prometheus operator's AlertmanagerConfig.

That form is described in
https://prometheus-operator.dev/docs/api-reference/api/#monitoring.coreos.com/v1alpha1
"""

import re
from importlib.resources import files
from typing import Any

from gpuwhy.generate.alertmanager.routing import RECEIVERS, inhibit_rules, route
from gpuwhy.generate.yaml_text import as_yaml
from gpuwhy.settings.config import Config

MAIN_FILE = "alertmanager.yml"
_HEADER = """\
# Written by `gpuwhy generate alertmanager`. Nothing is sent until you give the receivers `page`, `ticket` and `digest`
# a destination; receivers.example.yml shows how. Alerts that go to `nobody` are summed up in the digest.
"""
_OPERATOR_HEADER = "# Written by `gpuwhy generate alertmanager`. The Helm chart makes an AlertmanagerConfig of it.\n"
_OPERATOR_NAMES = {"source_matchers": "sourceMatch", "target_matchers": "targetMatch"}


def alertmanager_files(config: Config) -> dict[str, str]:
    routes, inhibitions = route(config), inhibit_rules()
    receivers = [{"name": name} for name in RECEIVERS]
    main = {"templates": ["gpuwhy.tmpl"], "receivers": receivers, "route": routes, "inhibit_rules": inhibitions}
    ours = {"matchers": [f'job="{config.alerts.job}"'], **routes}
    return {
        MAIN_FILE: _HEADER + as_yaml(main),
        "operator.yml": _OPERATOR_HEADER + as_yaml(_for_the_operator({"route": ours, "inhibit_rules": inhibitions})),
        **{
            name: files(__package__).joinpath(name).read_text("utf-8")
            for name in ("gpuwhy.tmpl", "receivers.example.yml")
        },
    }


def _for_the_operator(part: Any) -> Any:
    """Converts part of Alertmanager's config to the operator's form, which has camelCase keys and matcher objects."""
    if isinstance(part, list):
        return list(map(_for_the_operator, part))
    if not isinstance(part, dict):
        return part
    converted = {}
    for key, value in part.items():
        name = _OPERATOR_NAMES.get(key) or _camel_case(key)
        converted[name] = list(map(_matcher, value)) if key.endswith("matchers") else _for_the_operator(value)
    return converted


def _camel_case(key: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), key)


def _matcher(text: str) -> dict[str, str]:
    name, kind, value = re.split(r'(=~|!=|=)"', text.removesuffix('"'))
    return {"name": name, "matchType": kind, "value": value}
