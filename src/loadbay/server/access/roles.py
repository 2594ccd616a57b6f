"""The dependencies that give a route its caller, or refuse."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from loadbay.catalog.accounts import Role
from loadbay.operations.sessions import Caller, role_to_run
from loadbay.server.access.signing_in import caller_of

# It puts the scheme in the OpenAPI description.
_BEARER = HTTPBearer(auto_error=False, scheme_name="token")


def demand(caller: Caller, role: Role, what: str = "This") -> Caller:
    if not caller.has(role):
        raise HTTPException(403, f"{what} needs the role {role}, and {caller.name} has the role {caller.role}.")
    return caller


def demand_to_run(caller: Caller, *params: Mapping[str, object]) -> None:
    """Before a run, resume, retry or change of a schedule, with every set of parameters that takes part."""
    demand(caller, "operator")
    demand(caller, role_to_run(*params), "The mode UNRESTRICTED or a dataload_groups_query runs SQL, so it")


def viewer(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    if caller := caller_of(request):
        return caller
    message = "Sign in, or send a valid token as Authorization: Bearer TOKEN. `loadbay token add` makes one."
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


Viewer = Annotated[Caller, Depends(viewer)]


async def operator(caller: Viewer) -> Caller:
    return demand(caller, "operator")


async def administrator(caller: Viewer) -> Caller:
    return demand(caller, "administrator")


Operator = Annotated[Caller, Depends(operator)]
Administrator = Annotated[Caller, Depends(administrator)]
