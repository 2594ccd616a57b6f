"""Puts the routers together, behind one guard."""

from collections.abc import Collection

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from loadbay.operations.serve import Service
from loadbay.operations.served import ServedProject
from loadbay.operations.sessions import Sessions
from loadbay.server import gdc, v1
from loadbay.server.access import signing_in
from loadbay.server.access.attempts import Attempts
from loadbay.server.access.guard import Guard
from loadbay.server.console import routes as console
from loadbay.server.refusals import Presenter, as_json, refusal
from loadbay.server.turns import Turns

ROUTERS: list[APIRouter] = [
    signing_in.router,
    gdc.router,
    console.router,
    v1.router,
]
# How an error looks, by the start of the path. The first that fits counts.
PRESENTERS: dict[str, Presenter] = {
    "/api/": as_json,
    "/gdc/": gdc.as_error,
    "/metrics": as_json,
    "/health": as_json,
    "": console.as_page,
}


def create_app(service: Service, names: Collection[str] = ()) -> FastAPI:
    """`names` are the host names that it answers to, besides localhost and addresses."""
    # FastAPI's own description is open to all, and its documentation pages load their scripts from a CDN.
    app = FastAPI(title="loadbay", openapi_url=None)
    app.state.service, app.state.project = service, ServedProject(service.project)
    app.state.sessions, app.state.attempts = Sessions(app.state.project), Attempts()
    app.state.presenters = PRESENTERS
    app.add_middleware(Turns)
    app.add_middleware(Guard, names=names)
    app.add_exception_handler(HTTPException, refusal)
    app.add_exception_handler(RequestValidationError, refusal)

    @app.get("/health", include_in_schema=False)
    async def health() -> JSONResponse:
        if (scheduler := service.scheduler) is None:
            return JSONResponse({"status": "ok", "scheduler": "starting"})
        if scheduler.alive:
            return JSONResponse({"status": "ok", "scheduler": scheduler.role})
        return JSONResponse({"status": "stalled", "scheduler": scheduler.role}, status_code=503)

    for router in ROUTERS:
        app.include_router(router)
    return app
