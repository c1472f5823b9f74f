from gpuwhy.config import Config
from gpuwhy.generate.dashboards.grafana import render
from gpuwhy.generate.dashboards.node import node_dashboard


def dashboard_files(config: Config) -> dict[str, str]:
    return {f"{board.uid}.json": render(board) for board in (node_dashboard(config.thresholds),)}
