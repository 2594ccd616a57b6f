"""The routes."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from loadbay.scheduler.loop import Scheduler


def create_app(scheduler: Scheduler) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="loadbay", openapi_url=None)

    @app.get("/health")
    async def health() -> JSONResponse:
        if scheduler.alive:
            return JSONResponse({"status": "ok", "scheduler": scheduler.role})
        return JSONResponse({"status": "stalled", "scheduler": scheduler.role}, status_code=503)

    return app
