"""Who may ask for what. Every route takes `Viewer`, `Operator` or `Administrator`."""

from loadbay.operations.sessions import Caller, role_to_run
from loadbay.server.access.roles import (
    Administrator,
    Operator,
    Viewer,
    administrator,
    demand,
    demand_to_run,
    operator,
    viewer,
)
from loadbay.server.access.signing_in import caller_of, check_password, sessions_of, set_cookie, sign_in, sign_out

__all__ = [
    "Administrator",
    "Caller",
    "Operator",
    "Viewer",
    "administrator",
    "caller_of",
    "check_password",
    "demand",
    "demand_to_run",
    "operator",
    "role_to_run",
    "sessions_of",
    "set_cookie",
    "sign_in",
    "sign_out",
    "viewer",
]
