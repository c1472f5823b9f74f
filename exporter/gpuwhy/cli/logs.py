"""One line per event, as logfmt or JSON."""

import argparse
import json
import logging
from datetime import UTC, datetime

from gpuwhy.cli.options import Parser
from gpuwhy.text import printable

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}


def add_log_flags(parser: Parser, level: str = "info") -> None:
    parser.add_argument("--log.level", dest="log_level", choices=_LEVELS, default=level, help=f"default: {level}")
    parser.add_argument(
        "--log.format",
        dest="log_format",
        choices=("logfmt", "json"),
        default="logfmt",
        help="default: logfmt",
    )


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "level": "warn" if record.levelno == logging.WARNING else record.levelname.lower(),
            "source": getattr(record, "source", ""),
            "msg": printable(record.getMessage()),
            "error": printable(self.formatException(record.exc_info)) if record.exc_info else "",
        }
        fields = {name: value for name, value in fields.items() if value}
        if self._as_json:
            return json.dumps(fields)
        return " ".join(
            f"{name}={json.dumps(value, ensure_ascii=False) if name in ('msg', 'error') else value}"
            for name, value in fields.items()
        )


def start_logging(arguments: argparse.Namespace) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=arguments.log_format == "json"))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("gpuwhy").setLevel(_LEVELS[arguments.log_level])
