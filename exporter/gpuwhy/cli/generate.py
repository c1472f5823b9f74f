"""Implements `gpuwhy generate`, which writes alert rules, Alertmanager's files, runbooks and dashboards."""

import argparse
import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from gpuwhy.cli import options
from gpuwhy.errors import UserError

if TYPE_CHECKING:
    from gpuwhy.settings.config import Config

_KINDS = ("alerts", "alertmanager", "runbooks", "dashboards")
# Prometheus would go on loading this file of an earlier release, and the present routes would page for its alerts.
_RETIRED_RULES = "gpuwhy-bottleneck.rules.yml"


def register(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "generate",
        help="write alert rules, their routing and runbooks, and dashboards",
        description="Writes Prometheus rules, Alertmanager's files, runbooks and Grafana dashboards from the config.",
        epilog="example:\n  gpuwhy generate alerts --config.file=gpuwhy.yml --out /etc/prometheus/rules",
    )
    parser.add_argument("kind", nargs="?", choices=_KINDS, help="default: all, each in a folder of its name")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where the files go (default: ./alerts and so on); they replace older ones, except alertmanager.yml",
    )
    options.add_config_flag(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    config = options.read_config(arguments)
    folders = _folders_by_kind(arguments.kind, arguments.out)
    files = {folder / name: text for kind, folder in folders.items() for name, text in _render(kind, config).items()}
    # The paths are printed only after all files are written, so that a closed pipe cannot stop the writing.
    lines = [_place(path, text) for path, text in files.items()]
    if "alerts" in folders:
        lines += _remove_retired(folders["alerts"] / _RETIRED_RULES)
    print(*lines, sep="\n")


def _folders_by_kind(only_kind: str | None, out: Path | None) -> dict[str, Path]:
    if only_kind:
        return {only_kind: out or Path(only_kind)}
    return {kind: (out or Path()) / kind for kind in _KINDS}


def _remove_retired(path: Path) -> list[str]:
    """Removes the file if gpuwhy wrote it, and returns the line that tells the user so."""
    try:
        if not (path.is_file() and path.read_bytes().startswith(b"# Written by `gpuwhy generate alerts`.")):
            return []
        path.unlink()
    except OSError as error:
        raise UserError(f"cannot remove {path}: {error.strerror}; delete it, since its alerts are retired") from None
    return [f"{path} (removed; the incidents have replaced its alerts)"]


def _place(path: Path, text: str) -> str:
    """Writes a file, and returns the line that tells the user where it went."""
    # An existing alertmanager.yml holds the site's receivers and their keys, so it is never replaced.
    if path.name == "alertmanager.yml" and path.exists() and not _holds(path, text):
        _write(new := path.with_suffix(".yml.new"), text)
        return f"{new} ({path.name} is left as it is; take over its receivers, and then replace it)"
    _write(path, text)
    return str(path)


def _holds(path: Path, text: str) -> bool:
    with contextlib.suppress(OSError):
        return path.read_bytes() == text.encode()
    return False


def _render(kind: str, config: "Config") -> dict[str, str]:
    if kind == "alerts":
        from gpuwhy.generate.alerts.files import rule_files

        return rule_files(config)
    if kind == "alertmanager":
        from gpuwhy.generate.alertmanager.files import alertmanager_files

        return alertmanager_files(config)
    if kind == "runbooks":
        from importlib import resources

        return {"runbooks.md": resources.files("gpuwhy.generate").joinpath("runbooks.md").read_text("utf-8")}
    try:
        from gpuwhy.generate.dashboards.files import dashboard_files
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("grafana_foundation_sdk"):
            raise
        raise UserError(
            "dashboards need the `dashboards` extra; run `pip install grafana-foundation-sdk==0.0.21`,"
            " or name one of the other kinds, as in `gpuwhy generate alerts`"
        ) from None
    return dashboard_files(config)


def _write(path: Path, text: str) -> None:
    """Replaces a file atomically, since Prometheus and Grafana may be watching the folder.

    A link, as in the chart, is replaced and not written through, so the file that it shares stays as it is.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; give --out a folder that you can write to") from None
