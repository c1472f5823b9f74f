import argparse
import contextlib
import logging
import signal

from gpuwhy import __version__
from gpuwhy.cli import options
from gpuwhy.cli.logs import add_log_flags, start_logging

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
    parser.add_argument(
        "--window",
        type=options.duration_between("5s", "10m"),
        default="30s",
        metavar="TIME",
        help="what rates and ratios are averaged over, from 5s to 10m (default: 30s)",
    )
    options.add_sampling_flags(parser)
    add_log_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from gpuwhy.web import server
    from gpuwhy.web.app import create_app

    start_logging(arguments)
    config = options.read_config(arguments)
    # uvicorn raises the signal again once it has stopped. Both are the normal way to end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), server.listen(arguments.listen_address) as listener:
        log.info("gpuwhy %s is serving on %s", __version__, server.describe(listener))
        with options.create_sampler(arguments, config, arguments.window) as sampler:
            server.run(create_app(sampler.window, config), listener)
