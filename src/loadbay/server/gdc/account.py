"""Logging in and out. A login gives a long-lived token, the SST, which buys the short-lived TTs that calls carry."""

from datetime import timedelta

from fastapi import APIRouter, HTTPException, Request, Response

from loadbay.core.errors import DefinitionError, NotFoundError
from loadbay.operations.sessions import SESSION_LIFETIME
from loadbay.server.access import Caller, Viewer, caller_of, check_password, sessions_of, set_cookie
from loadbay.server.gdc.bodies import Body, text, unwrapped
from loadbay.server.gdc.replies import Json, link

SST, TT = "GDCAuthSST", "GDCAuthTT"
_HEADERS = {SST: "X-GDC-AuthSST", TT: "X-GDC-AuthTT"}
_PATHS = {SST: "/gdc/account", TT: "/gdc"}
_LIFETIMES = {SST: SESSION_LIFETIME, TT: timedelta(minutes=10)}
_LOG_IN = "Log in with POST /gdc/account/login, and send the SST that it gives as a cookie or in X-GDC-AuthSST."

router = APIRouter()


@router.post("/account/login")
def log_in(request: Request, response: Response, body: Body) -> Json:
    given = unwrapped(body, "postUserLogin")
    login, password = text(given, "login"), text(given, "password")
    if login is None or password is None:
        raise DefinitionError('postUserLogin needs a "login" and a "password".')
    if (caller := check_password(request, login, password)) is None:
        raise HTTPException(401, "The login or the password is wrong.")
    sst = sessions_of(request).open(caller, _LIFETIMES[SST], kind="refresh")
    _hand_out(request, response, SST, sst)
    _new_tt(request, response, caller, sst)
    return {"userLogin": {"profile": _profile(caller), "state": _state(caller), "token": sst}}


@router.get("/account/token")
def token(request: Request, response: Response) -> Json:
    sst = _sent(request, SST)
    if (caller := sessions_of(request).of_session(sst, "refresh")) is None:
        raise HTTPException(401, _LOG_IN)
    return {"userToken": {"token": _new_tt(request, response, caller, sst)}}


@router.delete("/account/login/{login}", status_code=204)
def log_out(request: Request, response: Response, login: str) -> None:
    sessions = sessions_of(request)
    if (caller := sessions.of_session(_sent(request, SST), "refresh") or caller_of(request)) is None:
        raise HTTPException(401, _LOG_IN)
    if login != caller.name:
        raise NotFoundError(f"This login is at {_state(caller)}.")
    for name in (SST, TT):
        sessions.end(_sent(request, name))
        set_cookie(request, response, name, "", timedelta(), _PATHS[name])


@router.get("/account/profile/{login}")
def profile(caller: Viewer, login: str) -> Json:
    if login not in ("current", caller.name):
        raise NotFoundError(f"Only your own profile can be read, at {_profile(caller)}.")
    return {"accountSetting": {"login": caller.name, "links": {"self": _profile(caller)}}}


@router.get("/app/account/bootstrap/account")
def account(caller: Viewer) -> Json:
    """GoodData's JavaScript client asks here where to log out."""
    return {"accountInfo": {"login": caller.name, "profileUri": _profile(caller), "logoutUri": _state(caller)}}


def _sent(request: Request, name: str) -> str:
    return request.headers.get(_HEADERS[name]) or request.cookies.get(name, "")


def _new_tt(request: Request, response: Response, caller: Caller, sst: str) -> str:
    tt = sessions_of(request).open(caller, _LIFETIMES[TT], parent=sst)
    _hand_out(request, response, TT, tt)
    return tt


def _hand_out(request: Request, response: Response, name: str, secret: str) -> None:
    response.headers[_HEADERS[name]] = secret
    set_cookie(request, response, name, secret, _LIFETIMES[name], _PATHS[name])


def _profile(caller: Caller) -> str:
    return link("/gdc/account/profile", caller.name)


def _state(caller: Caller) -> str:
    return link("/gdc/account/login", caller.name)
