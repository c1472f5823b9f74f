"""The routes. Handlers are async and only read memory, so no scrape can block on hardware."""

import json
from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from gpuwhy.model.metric import Record
from gpuwhy.model.window import SourceState
from gpuwhy.report.metrics import verdict_metrics
from gpuwhy.report.verdict_json import gpu_json
from gpuwhy.runtime.monitor import Monitor
from gpuwhy.signals.exporter import Reloads
from gpuwhy.signals.node import node_signals
from gpuwhy.web.exposition import Format
from gpuwhy.web.page_routes import METHODS, add_page
from gpuwhy.web.scrapes import Scrapes


def create_app(monitor: Monitor, reloads: Callable[[], Reloads]) -> FastAPI:
    # Without `auto_configure`, OTEL_* variables meant for other programs could make FastAPI send telemetry.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, telemetry={"auto_configure": False})

    def records() -> tuple[Record, ...]:
        moment = monitor.now()
        return node_signals(moment.facts), reloads(), *map(verdict_metrics, moment.tracked)

    scrapes = Scrapes(records)

    @app.api_route("/metrics", methods=METHODS)
    async def metrics(request: Request) -> Response:
        wanted = Format(request.headers.get("accept", ""), request.headers.get("accept-encoding", ""))
        return Response(scrapes.answer(request.client.host if request.client else "", wanted), headers=wanted.headers)

    @app.api_route("/api/v1/diagnosis", methods=METHODS)
    async def diagnosis() -> Response:
        moment = monitor.now()
        notes = [f"Replayed: {moment.facts.window.replayed}"] if moment.facts.window.replayed else []
        answer = {"gpus": [gpu_json(each.verdict) for each in moment.tracked], "notes": notes}
        return Response(json.dumps(answer), media_type="application/json")

    @app.api_route("/-/healthy", methods=METHODS)
    async def healthy() -> Response:
        return PlainTextResponse("gpuwhy is healthy.\n")

    @app.api_route("/-/ready", methods=METHODS)
    async def ready() -> Response:
        """A failing source does not make the exporter unready: that is when its metrics matter most."""
        if any(history.state is SourceState.STARTING for history in monitor.now().facts.window.histories.values()):
            return PlainTextResponse("gpuwhy is taking its first readings.\n", status_code=503)
        return PlainTextResponse("gpuwhy is ready.\n")

    add_page(app, monitor)
    return app
