"""The routes. Handlers are async and only read memory, so no scrape can block on hardware."""

import json
import math
import time
from collections.abc import Callable, Sequence

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from gpuwhy.config import Config
from gpuwhy.diagnosis.published import as_metrics, gpu_json
from gpuwhy.diagnosis.tracker import Tracked
from gpuwhy.model.window import SourceState, Window
from gpuwhy.signals.report import evaluate
from gpuwhy.web.exposition import Exposition
from gpuwhy.web.landing import landing_page

# Scrapes this close together share one body.
_REUSE_SECONDS = 0.5
_METHODS = ["GET", "HEAD"]


def create_app(
    current_window: Callable[[], Window], tracked: Callable[[], Sequence[Tracked]], config: Config
) -> FastAPI:
    # Without `auto_configure`, OTEL_* variables meant for other programs could make FastAPI send telemetry.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, telemetry={"auto_configure": False})
    exposition: Exposition | None = None
    evaluated_at = -math.inf

    @app.api_route("/metrics", methods=_METHODS)
    async def metrics(request: Request) -> Response:
        nonlocal exposition, evaluated_at
        if exposition is None or time.monotonic() - evaluated_at > _REUSE_SECONDS:
            exposition = Exposition(evaluate(current_window(), config), *as_metrics(tracked()))
            evaluated_at = time.monotonic()
        body, headers = exposition.encode(request.headers.get("accept", ""), request.headers.get("accept-encoding", ""))
        return Response(body, headers=headers)

    @app.api_route("/api/v1/diagnosis", methods=_METHODS)
    async def diagnosis() -> Response:
        replayed = current_window().replayed
        notes = [f"Replayed: {replayed}"] if replayed else []
        answer = {"gpus": [gpu_json(each.verdict) for each in tracked()], "notes": notes}
        return Response(json.dumps(answer), media_type="application/json")

    @app.api_route("/", methods=_METHODS)
    async def landing() -> Response:
        return HTMLResponse(landing_page(current_window()))

    @app.api_route("/-/healthy", methods=_METHODS)
    async def healthy() -> Response:
        return PlainTextResponse("gpuwhy is healthy.\n")

    @app.api_route("/-/ready", methods=_METHODS)
    async def ready() -> Response:
        """A failing source does not make the exporter unready: that is when its metrics matter most."""
        if any(history.state is SourceState.STARTING for history in current_window().histories.values()):
            return PlainTextResponse("gpuwhy is taking its first readings.\n", status_code=503)
        return PlainTextResponse("gpuwhy is ready.\n")

    return app
