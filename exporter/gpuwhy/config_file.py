"""Reads the config file as people really save it, and names the line and the fix when it cannot."""

import codecs
import difflib
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from gpuwhy.config import NAMED_SETTINGS, Config
from gpuwhy.errors import UserError

MAX_BYTES = 256 * 1024
MAX_KEYS = 10_000
_MAX_DEPTH = 4
_LIST_KEYS = ("servers", "gpus", "targets")
_NULLS = ("", "~", "null", "Null", "NULL")

KeyPath = tuple[str, ...]


class _BadLineError(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


def load_config(path: Path | None, alert_names: Collection[str]) -> Config:
    if path is None:
        return Config()
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; give --config.file a readable YAML file") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES // 1024} KiB; give --config.file a YAML config")
    try:
        return _parse(_decode(data), alert_names)
    except _BadLineError as error:
        raise UserError(f"{path}{f' line {error.line}' if error.line else ''}: {error}") from None


def _decode(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    # Text pasted from a web page or a word processor, and the end mark of DOS tools.
    text = text.translate({0xA0: " ", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}).rstrip("\x1a")
    return "\n".join(line.rstrip() for line in re.split(r"\r\n?|\n", text))


def _parse(text: str, alert_names: Collection[str]) -> Config:
    lines: dict[KeyPath, int] = {}
    root = _compose(text)
    try:
        config = Config.model_validate({} if root is None or _is_null(root) else _mapping(root, (), lines))
    except ValidationError as failure:
        error = failure.errors()[0]
        keys = tuple(map(str, error["loc"]))
        while keys and keys not in lines:  # pydantic appends words of its own
            keys = keys[:-1]
        raise _BadLineError(lines.get(keys), _explain(error, keys)) from None
    for name in config.alerts.severity:
        if name not in alert_names:
            raise _BadLineError(lines["alerts", "severity", name], _unknown("alert", name, alert_names))
    return config


def _compose(text: str) -> yaml.Node | None:
    """Nodes rather than values: they know their lines, and YAML 1.1 does not get to read `off` as false."""
    try:
        _refuse_deep_nesting(text)
        documents = [node for node in yaml.compose_all(text, Loader=yaml.BaseLoader) if not _is_null(node)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        if line and "\t" in text.split("\n")[min(line, text.count("\n") + 1) - 1]:
            raise _BadLineError(line, "YAML allows no tab here; use spaces") from None
        raise _BadLineError(line, f"not valid YAML ({error.problem}); check the indentation and quotes") from None
    except yaml.YAMLError:
        raise _BadLineError(None, "it holds characters that are not text; save it as UTF-8") from None
    if len(documents) > 1:
        raise _BadLineError(documents[1].start_mark.line + 1, "a second YAML document starts; remove the `---`")
    return documents[0] if documents else None


def _refuse_deep_nesting(text: str) -> None:
    """Before composing, which recurses."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > 2 * _MAX_DEPTH:
            raise _BadLineError(None, "it is nested too deeply to be a gpuwhy config")


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style is None and node.value in _NULLS


def _mapping(node: yaml.Node, path: KeyPath, lines: dict[KeyPath, int]) -> dict[str, Any]:
    if not isinstance(node, yaml.MappingNode) or len(path) >= _MAX_DEPTH:
        wanted = "one value or `key: value` lines" if path else "sections such as `thresholds:`"
        raise _BadLineError(node.start_mark.line + 1, f"{'.'.join(path) or 'the file'} must hold {wanted}")
    values: dict[str, Any] = {}
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, yaml.ScalarNode):
            raise _BadLineError(line, "a key must be a plain name")
        key = (*path, key_node.value)
        if key in lines:
            raise _BadLineError(line, f"{'.'.join(key)} is already set on line {lines[key]}; keep one")
        lines[key] = line
        if len(lines) > MAX_KEYS:
            raise _BadLineError(line, f"more than {MAX_KEYS} keys")
        if path and isinstance(value_node, yaml.SequenceNode) and key[-1] in _LIST_KEYS:
            values[key[-1]] = _plain_list(value_node, key)
        elif not isinstance(value_node, yaml.ScalarNode):
            values[key[-1]] = _mapping(value_node, key, lines)
        elif not _is_null(value_node):
            values[key[-1]] = value_node.value
        elif key not in _all_keys():  # a known key without a value keeps its default
            values[key[-1]] = ""
    return values


def _plain_list(node: yaml.SequenceNode, path: KeyPath) -> list[str]:
    if not all(isinstance(item, yaml.ScalarNode) for item in node.value):
        fix = "to give a server settings, write `NAME:` above them, without a dash"
        raise _BadLineError(node.start_mark.line + 1, f"{'.'.join(path)} may list only plain values; {fix}")
    return [item.value for item in node.value]


@cache
def _all_keys() -> list[KeyPath]:
    sections = {name: type(section).model_fields for name, section in Config()}
    return [(name,) for name in sections] + [(name, key) for name, keys in sections.items() for key in keys]


def _explain(error: Any, keys: KeyPath) -> str:
    name = ".".join(keys)
    match error["type"]:
        case "extra_forbidden" if (model := NAMED_SETTINGS.get(keys[:2])) is not None:
            return _unknown("key", name, [".".join((*keys[:-1], each)) for each in model.model_fields])
        case "missing":
            return f"{name} needs `{error['loc'][-1]}`"
        case "extra_forbidden":
            for known in _all_keys():
                if known[-1] == keys[-1]:
                    place = f"indented under `{known[0]}:`" if len(known) > 1 else "at the top level, not indented"
                    return f"unknown key {name}; `{keys[-1]}` belongs {place}"
            return _unknown("key", name, [".".join(known) for known in _all_keys() if known[:-1] == keys[:-1]])
        case "value_error":
            return f"{name}: {error['ctx']['error']}"
        case "enum":
            return f"{name}: cannot use {error['input']!r:.40}; write {error['ctx']['expected']}"
        case "bool_parsing" | "bool_type":
            return f"{name}: write true or false"
        case "model_type" | "dict_type":
            return f"{name} must hold indented `key: value` lines, with a space after each colon"
    return f"{name}: write one plain value"


def _unknown(what: str, name: str, choices: Collection[str]) -> str:
    section = name[: name.rfind(".") + 1]
    short = [choice.removeprefix(section) for choice in choices]
    close = difflib.get_close_matches(name.removeprefix(section), short, n=1)
    fix = f"did you mean {close[0]}?" if close else f"choose from {', '.join(short)}"
    return f"unknown {what} {name:.80}; {fix}"
