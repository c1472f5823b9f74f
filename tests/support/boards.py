"""Reads generated dashboards as Grafana would."""

import json
import re

from gpuwhy.generate.dashboards.files import dashboard_files


def boards(config):
    return {re.split("[-.]", name)[1]: json.loads(text) for name, text in dashboard_files(config).items()}


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def filled(query, **variables):
    values = {"job": ".+", "instance": ".+", "workload": "", "price": 2, "__rate_interval": "10s", "__range": "1h"}
    return re.sub(r"\$([a-z_]+)", lambda found: str((values | variables)[found[1]]), query)
