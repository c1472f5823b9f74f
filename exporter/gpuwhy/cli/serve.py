import argparse
import contextlib
import logging
import signal
from pathlib import Path
from typing import TYPE_CHECKING

from gpuwhy import __version__
from gpuwhy.cli import options
from gpuwhy.cli.logs import add_log_flags, start_logging

if TYPE_CHECKING:
    from gpuwhy.recording.playback import Replay

log = logging.getLogger(__name__)


def register(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "serve",
        help="serve metrics to Prometheus",
        usage="%(prog)s [options]",
        description="Samples the GPUs and the host in the background, and serves /metrics.",
        epilog="example:\n  gpuwhy serve --web.listen-address=127.0.0.1:19473 --config.file=gpuwhy.yml",
    )
    parser.add_argument(
        "--web.listen-address",
        dest="listen_address",
        default=":19473",
        metavar="[HOST]:PORT",
        help="default: :19473, which is every address of this machine",
    )
    options.add_config_flag(parser)
    options.add_window_flag(parser, "what rates, ratios and verdicts are taken over", default="30s")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="serve a recording instead of this machine")
    options.add_sampling_flags(parser)
    add_log_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from gpuwhy.sampling.monitor import monitor
    from gpuwhy.sampling.sampler import fastest_interval
    from gpuwhy.web import server
    from gpuwhy.web.app import create_app

    start_logging(arguments)
    config = options.read_config(arguments)
    # uvicorn raises the signal again once it has stopped. Both are the normal way to end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        replay = _replay(arguments) if arguments.replay else None
        listener = stack.enter_context(server.listen(arguments.listen_address))
        log.info("gpuwhy %s is serving on %s", __version__, server.describe(listener))
        source = replay or stack.enter_context(options.create_sampler(arguments, config, arguments.window))
        tracked = stack.enter_context(monitor(source.window, config, fastest_interval(arguments.window)))
        server.run(create_app(source.window, tracked, config), listener)


def _replay(arguments: argparse.Namespace) -> "Replay":
    from gpuwhy.recording.playback import Replay

    replay = Replay(options.open_recording(arguments.replay), arguments.window)
    log.info("replaying %s instead of reading this machine; its last values stay", arguments.replay)
    return replay
