"""Reloads the config and the web config while `serve` runs. A bad file leaves the old settings in force."""

import contextlib
import logging
import queue
from collections.abc import Callable
from pathlib import Path

from gpuwhy.errors import UserError
from gpuwhy.settings.config import Config
from gpuwhy.signals.exporter import Reloads
from gpuwhy.web.access import load_access

log = logging.getLogger(__name__)

_CERTIFICATE_CHECK_SECONDS = 5


class Settings:
    def __init__(self, read_config: Callable[[], Config], web_file: Path | None) -> None:
        self._read_config, self._web_file = read_config, web_file
        self.config, self.access = read_config(), load_access(web_file)
        if web_file and not (self.access.tls or self.access.users):
            log.warning("%s switches on neither TLS nor passwords, so whoever can reach the port can read it", web_file)
        # Unlike an Event, a SimpleQueue is safe to use in a signal handler.
        self._requests: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._errors = {"config": "", **({"web": ""} if web_file else {})}

    def ask_to_reload(self) -> None:
        self._requests.put(True)

    def reloads(self) -> Reloads:
        return Reloads(last_reload_successful={file: not error for file, error in self._errors.items()})

    def follow(self) -> None:
        """Reloads both files on request, and the web config also every few seconds, to pick up new certificates.

        It never returns. It needs a thread of its own, since the files may lie on a disk that hangs.
        """
        while True:
            with contextlib.suppress(queue.Empty):
                self._requests.get(timeout=_CERTIFICATE_CHECK_SECONDS if self._web_file else None)
                self._try("config", self._reload_config)
            if self._web_file:
                self._try("web", self._reload_access)

    def _try(self, file: str, reload: Callable[[], None]) -> None:
        """Runs one reload and records its error. The web config is polled, so a repeated error is logged once."""
        try:
            reload()
        except (UserError, OSError) as error:
            if file == "config" or str(error) != self._errors[file]:
                log.error("%s; the old settings stay", error)
            self._errors[file] = str(error)
        else:
            self._errors[file] = ""

    def _reload_config(self) -> None:
        config = self._read_config()
        # A file that is read while half written must not make jobs public.
        if key := config.shows_more_than(self.config):
            raise UserError(f"the config's {key} would show more of the jobs than now; that takes a restart")
        self.config = config
        log.info("the config is reloaded")

    def _reload_access(self) -> None:
        access = load_access(self._web_file, self.access)
        # A file that is read while half written must not switch off TLS or passwords.
        if access.is_weaker_than(self.access):
            raise UserError(f"{self._web_file} would switch off one of its checks; that takes a restart")
        if access != self.access:
            self.access = access
            log.info("the web config is reloaded")
