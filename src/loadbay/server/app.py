"""The routes."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from loadbay.operations.serve import Service


def create_app(service: Service) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="loadbay", openapi_url=None)

    @app.get("/health")
    async def health() -> JSONResponse:
        if (scheduler := service.scheduler) is None:
            return JSONResponse({"status": "ok", "scheduler": "starting"})
        if scheduler.alive:
            return JSONResponse({"status": "ok", "scheduler": scheduler.role})
        return JSONResponse({"status": "stalled", "scheduler": scheduler.role}, status_code=503)

    return app
