"""Reads the commands' credentials from files, since any user can see a command line."""

import base64
import netrc
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from gpuwhy.errors import UserError

_HEADER = re.compile(r"([\w-]+):[ \t]*([!-~][ -~]*)", re.ASCII)
# A shorter value, such as the tenant `1`, would also match ordinary words of a message.
_SHORTEST_SECRET = 6


def netrc_login(url: str) -> dict[str, str]:
    """Returns the header with the password for this host. The entry `default` is not for every node to see."""
    try:
        entry = netrc.netrc().hosts.get(urlsplit(url).hostname or "")
    except netrc.NetrcParseError as error:  # Its message may quote a password.
        fault = f"line {error.lineno} is malformed" if error.lineno else "it must be yours, with mode 600"
        raise UserError(f"cannot read ~/.netrc: {fault}") from None
    except OSError:  # There is none, or a service's home is closed to it.
        return {}
    if not entry:
        return {}
    login, _, password = entry
    return {"Authorization": f"Basic {base64.b64encode(f'{login}:{password}'.encode()).decode()}"}


def read_headers(path: Path) -> dict[str, str]:
    """Reads a file with `Name: value` on each line, which is also what `curl --header @FILE` takes."""
    try:
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    headers = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if header := _HEADER.fullmatch(line):
            name, value = header.groups()
            headers[name.title()] = value
        elif line and not line.startswith("#"):
            raise UserError(f"line {number} of {path} is not a header; write one like `Authorization: Bearer TOKEN`")
    return headers


def without_header_values(text: str, headers: Mapping[str, str]) -> str:
    """Masks the headers' values in a server's message, since some servers quote the token that they refuse."""
    for name, value in headers.items():
        secret = value.split()[-1]
        if name == "Authorization" or len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text
