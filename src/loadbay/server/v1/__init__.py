"""`/api/v1`, its OpenAPI description, and `/metrics`."""

from functools import cache
from typing import Any

from fastapi import APIRouter, Depends
from fastapi.openapi.utils import get_openapi

from loadbay.server.access import viewer
from loadbay.server.v1 import executions, loads, metrics, plans, schedules
from loadbay.server.v1.replies import Refusal

router = APIRouter(
    dependencies=[Depends(viewer)],
    responses={
        "4XX": {"model": Refusal, "description": "The request was refused, and nothing has changed."},
        "503": {"model": Refusal, "description": "The catalog or a target cannot be used just now."},
    },
    generate_unique_id_function=lambda route: route.name,
)
for part in (loads, plans, schedules, executions):
    router.include_router(part.router, prefix="/api/v1")
router.include_router(metrics.router)


@router.get("/api/v1/openapi.json", include_in_schema=False)
@cache
def description() -> dict[str, Any]:
    return get_openapi(title="loadbay", version="1", routes=router.routes)
