"""The ASGI application: its routes, the guard in front of them, and their description."""

import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallystick.ledger.errors import TallystickError
from tallystick.server import (
    routes_operate,
    routes_read,
    routes_run,
    routes_search,
    routes_traces,
    routes_write,
)
from tallystick.server.access import identify
from tallystick.server.replies import PROBLEMS, problem, reply
from tallystick.server.schemas import describe_faults, ledger_components
from tallystick.server.service import Service

_STATIC = Path(__file__).with_name("static")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]

_GATES = {"/v1/events": routes_write.post_events, "/v1/batches": routes_write.post_batch}
"""Open to every role. Without a query to parse, FastAPI would only double the cost of a call."""


class _Guard:
    """Stands before every route and file: names the caller, and times the answer."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        plain_post = scope["method"] == "POST" and not scope["query_string"]
        gate = _GATES.get(scope["path"]) if plain_post else None

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                route = scope["path"] if gate else getattr(scope.get("route"), "path", "other")
                timer = self._service.metrics.requests.labels(route, message["status"])
                timer.observe(time.perf_counter() - began)
            await send(message)

        ends = scope.get("client") or ("", 0), scope["server"]
        answer = self._app
        try:
            caller = identify(self._service.tokens, Headers(scope=scope), *ends)
            scope.setdefault("state", {})["caller"] = caller
            if gate and caller:
                answer = await gate(Request(scope, receive), caller, self._service)
        except TallystickError as error:
            answer = problem(error)
        await answer(scope, receive, marked)


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is not None:
            return self.openapi_schema
        document = super().openapi()
        document["components"]["schemas"] |= ledger_components()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return reply({"error": describe_faults(error.errors())}, 422)
    if isinstance(error, HTTPException):
        response = reply({"error": f"{error.detail}; see /openapi.json"}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, TallystickError):
        return problem(error)
    raise error


def build_app(service: Service) -> FastAPI:
    app = _Api(
        title="Tallystick",
        version=version("tallystick"),
        summary="Record what agents do, ask the gate, review, and read the ledger.",
        openapi_tags=[
            {"name": "console", "description": "The console's own data. It may change at any time."}
        ],
        # The stock pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: service.running(),
    )
    app.state.service = service
    app.add_middleware(_Guard, service=service)
    for kind in (TallystickError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    for router in (
        routes_write.router,
        routes_traces.router,
        routes_read.router,
        routes_search.router,
        routes_operate.router,
        routes_read.console,
        routes_run.router,
    ):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_STATIC / "index.html")

    # FastAPI builds the included routes when it first searches them, which would stall the gate.
    app.url_path_for("console")
    return app
